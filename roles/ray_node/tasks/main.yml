---
- name: Converge and verify the hosts of one role
  become: true
  block:
    - name: Declare
      ansible.builtin.import_tasks: declare.yml

    - name: Roll out
      ansible.builtin.import_tasks: roll_out.yml
