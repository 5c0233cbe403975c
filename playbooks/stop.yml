---
- name: Drain and stop the Ray cluster, until the next run or boot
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
        __ray_asked: {verb: stop}

    - name: Roll out
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: roll_out
        public: false
