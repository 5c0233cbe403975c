---
# Private: run by `rayfleet connect`.
- name: Find the way to the head
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: false
      vars:
        __ray_to_look: true

    - name: Describe the heads
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: on_heads
        public: false
      vars:
        __ray_title: Tell how the head is reached
        __ray_do: describe_head
