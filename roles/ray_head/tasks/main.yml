---
- name: Converge the head
  ansible.builtin.import_role:
    name: rayfleet.cluster.ray_node
    public: false
  vars:
    __ray_group: ray_head
