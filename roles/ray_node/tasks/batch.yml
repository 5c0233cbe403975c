---
- name: Configure
  ansible.builtin.import_tasks: configure.yml

- name: Drain and restart
  ansible.builtin.import_tasks: start.yml

- name: Verify this batch before the next
  ansible.builtin.import_tasks: verify.yml
  vars:
    __ray_compare:
      hosts: "{{ ansible_play_batch }}"
      wait: "{{ __ray_settle_seconds }}"
      probe: true
  when: ansible_play_hosts_all[-1] not in ansible_play_batch
