---
# Private. A play of its own, which ends at once unless facts are to be gathered.
- name: Read the inventory
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  strategy: linear
  gather_facts: false
  become: true
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare_with_facts
        public: false
