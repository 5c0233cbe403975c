---
- name: Take the phases one by one
  ansible.builtin.include_tasks: phase.yml
  loop: "{{ range(1, __ray_run.rounds + 1) | list }}"
  loop_control:
    loop_var: __ray_round
