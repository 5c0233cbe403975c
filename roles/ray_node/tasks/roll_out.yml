---
# Every playbook that changes hosts.
- name: Observe, plan and act
  ansible.builtin.import_tasks: converge.yml

- name: Verify
  ansible.builtin.import_tasks: verify.yml
