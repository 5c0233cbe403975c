---
- name: Take the phases one by one
  ansible.builtin.include_tasks: phase.yml
  loop: "{{ range(1, __ray_run.rounds + 1) | list }}"
  loop_control:
    loop_var: __ray_round

- name: Plan the rest, which needed the system's packages
  ansible.builtin.include_tasks: converge.yml
  when: __ray_run.plans_again
