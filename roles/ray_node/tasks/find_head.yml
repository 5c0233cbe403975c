---
- name: Ask each head
  ansible.builtin.import_tasks: on_heads.yml
  vars:
    __ray_title: Find the leader
    __ray_do: find_head
  when: groups.ray_head | length > 1
