---
- name: Deploy and verify the Ray cluster
  ansible.builtin.import_playbook: playbooks/site.yml
