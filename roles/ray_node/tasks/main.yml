---
- name: Converge and verify the hosts of one role
  become: true
  block:
    - name: Declare
      ansible.builtin.import_tasks: declare.yml

    - name: Converge
      ansible.builtin.import_tasks: converge.yml

    - name: Verify
      ansible.builtin.import_tasks: verify.yml
      vars:
        __ray_compare:
          wait: "{{ __ray_settle_seconds }}"
          probe: "{{ __ray_overview.at_once }}"
      when: not ansible_check_mode
