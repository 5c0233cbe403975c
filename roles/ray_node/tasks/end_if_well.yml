---
# This spares a skip on every host. A role must leave its play to go on.
- name: End a play that has nothing more to do
  ansible.builtin.meta: end_play
  when: __ray_group is undefined and __ray_run.ok
