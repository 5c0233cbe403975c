---
- name: Refuse a faulty inventory before any host is contacted
  ansible.builtin.import_playbook: _declare.yml

- name: Converge the Ray cluster
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  strategy: linear
  gather_facts: false
  become: true
  tasks:
    - name: Roll out
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: roll_out
        public: false
