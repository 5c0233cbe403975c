---
- name: Choose the workers to remove
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  gather_facts: false
  become: true
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: false

    - name: Check the names
      rayfleet.cluster._choose_workers:
        names: "{{ ray_remove | default(omit) }}"
      run_once: true

- name: Drain and clean the workers
  hosts: "{{ lookup('rayfleet.cluster._plan').chosen | default([]) }}"
  gather_facts: false
  become: true
  ignore_unreachable: true  # a dead one can be removed too
  tasks:
    - name: Check that they are ours
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: guard
        public: true

    - name: Drain, and remove our units, rules, files and account
      rayfleet.cluster._uninstall:

    - name: Wait until the head lists them no more
      rayfleet.cluster._await_gone:
      run_once: true
      delegate_to: "{{ __ray_head }}"
      when: not ansible_check_mode
