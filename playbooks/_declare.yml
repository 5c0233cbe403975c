---
# Private. A play of its own, so that the next one knows whether to gather facts. Deciding that in a
# task would cost a skip on every host.
- name: Read the inventory
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  gather_facts: false
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: false
