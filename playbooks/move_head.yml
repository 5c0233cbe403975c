---
- name: Hand the lead to the head that is named
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  strategy: linear
  gather_facts: false
  become: true
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: false
      vars:
        __ray_asked:
          verb: move
          leader: "{{ ray_leader | default('') }}"

    - name: Roll out
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: roll_out
        public: false
