---
- name: Begin with the first head
  ansible.builtin.import_tasks: on_head.yml
  vars:
    __ray_which: 0

- name: Go on with the other heads
  ansible.builtin.include_tasks: on_head.yml
  run_once: true
  loop: "{{ range(1, groups.ray_head | length) | list }}"
  loop_control:
    loop_var: __ray_which
    label: "{{ groups.ray_head[__ray_which] }}"
