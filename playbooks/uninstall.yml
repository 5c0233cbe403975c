---
- name: Remove Ray and all that rayfleet made
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  gather_facts: false
  become: true
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: true

    - name: Ask for confirmation
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: guard
        public: false
      vars:
        __ray_guard:
          confirmed: "{{ ray_confirm | default('') }}"

    - name: Stop the apps, the workers and the head
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: wind_down
        public: false

    - name: Remove our units, rules, files and account
      rayfleet.cluster._uninstall:
