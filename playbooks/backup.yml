---
- name: Write the cluster's credentials and package lock to an archive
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
        __ray_to_look: true

    - name: Find the head to ask
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: find_head
        public: false

    - name: Write the archive
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: on_head
        public: false
      vars:
        __ray_title: Read the token, the authority and the lock
        __ray_do: write_backup
        __ray_with:
          file: "{{ ray_backup | default('') }}"
