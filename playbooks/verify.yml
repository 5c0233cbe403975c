---
- name: Refuse a faulty inventory before any host is contacted
  ansible.builtin.import_playbook: _declare.yml
  vars:
    __ray_to_look: true

- name: Verify the Ray cluster
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  strategy: linear
  gather_facts: false
  become: true
  tasks:
    - name: Verify
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: verify
        public: false
