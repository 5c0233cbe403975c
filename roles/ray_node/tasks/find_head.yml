---
# Not on_heads.yml with a `when`, which would cost a cluster with one head two skipped tasks.
- name: Ask each of several heads
  ansible.builtin.include_tasks: on_head.yml
  run_once: true
  loop: "{{ range(groups.ray_head | length) | list if groups.ray_head[1:] else [] }}"
  loop_control:
    loop_var: __ray_which
    label: "{{ groups.ray_head[__ray_which] }}"
  vars:
    __ray_title: Find the leader
    __ray_do: find_head
