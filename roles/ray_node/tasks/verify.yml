---
# A cluster that matches costs one trip, to the head. Other hosts are visited only to explain.
- name: Compare the cluster with the inventory
  rayfleet.cluster._compare:
    hosts: "{{ __ray_compare.hosts | default(omit) }}"
    wait: "{{ __ray_compare.wait | default(omit) }}"
    probe: "{{ __ray_compare.probe | default(omit) }}"
    strict: "{{ __ray_compare.strict | default(omit) }}"
  run_once: true
  delegate_to: "{{ __ray_head }}"
  register: __ray_compared

# Not a rescue, which a run_once task enters on one host only. This spares a skip on every host.
- name: End a play that has nothing more to do
  ansible.builtin.meta: end_play
  when: __ray_compare.ends_play | default(false) and __ray_compared.matches

- name: Explain
  ansible.builtin.include_tasks: explain.yml
  when: not __ray_compared.matches
