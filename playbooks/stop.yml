---
- name: Drain and stop the Ray cluster, until the next run or boot
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  gather_facts: false
  become: true
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: true

    - name: Refuse while jobs run
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: guard
        public: false
      vars:
        __ray_guard:
          spare_jobs: true

    - name: Stop the apps, the workers and the head
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: wind_down
        public: false
