---
# A cluster that matches costs one trip, to the head. Other hosts are visited only to explain.
- name: Verify
  block:
    - name: Compare the cluster with the inventory
      rayfleet.cluster._compare:
        hosts: "{{ __ray_compare.hosts | default(omit) }}"
        wait: "{{ __ray_compare.wait | default(omit) }}"
        probe: "{{ __ray_compare.probe | default(omit) }}"
        strict: "{{ __ray_compare.strict | default(omit) }}"
      run_once: true
      delegate_to: "{{ __ray_head }}"
      register: __ray_compared
  rescue:
    - name: Look for the cause on the hosts
      rayfleet.cluster._examine:
      when: inventory_hostname in __ray_compared.suspects | default([])

    - name: Say what is wrong, and why
      rayfleet.cluster._conclude:
      run_once: true
      delegate_to: "{{ __ray_head }}"
