---
- name: Converge the cluster with a new token, authority and certificates
  ansible.builtin.import_playbook: site.yml
  vars:
    __ray_asked: {verb: rotate}
