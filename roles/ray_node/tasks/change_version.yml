---
- name: Switch all hosts together
  ansible.builtin.import_tasks: switch.yml

- name: Verify the new version
  ansible.builtin.import_tasks: verify.yml
  vars:
    __ray_compare:
      wait: "{{ __ray_settle_seconds }}"
      probe: true
      goes_on: true

- name: Go back
  ansible.builtin.include_tasks: go_back.yml
  when: not __ray_compared.matches
