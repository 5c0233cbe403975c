---
- name: Write a Prometheus configuration for the cluster
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  gather_facts: false
  become: true
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare

    - name: Read the token
      ansible.builtin.slurp:
        src: /etc/ray/token
      run_once: true
      delegate_to: "{{ __ray_head }}"
      register: __ray_token
      failed_when: false  # there is none with ray_auth off; the next task knows which it is
      no_log: true

    - name: Write the scrape configuration, the rules and the token
      rayfleet.cluster._write_monitoring:
        folder: "{{ ray_monitoring_dir | default('ray-monitoring') }}"
        token: "{{ __ray_token.content | default('') | b64decode }}"
      run_once: true
      delegate_to: "{{ __ray_head }}"
