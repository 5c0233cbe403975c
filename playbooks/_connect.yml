---
# Private: run by `rayfleet connect`.
- name: Find the way to the head
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  gather_facts: false
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: false
      vars:
        __ray_to_look: true

    - name: Tell how the head is reached
      rayfleet.cluster._describe_head:
      run_once: true
      delegate_to: "{{ groups.ray_head[0] | default(inventory_hostname) }}"
