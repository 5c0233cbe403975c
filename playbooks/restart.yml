---
- name: Converge the cluster, and drain and restart every node in the run
  ansible.builtin.import_playbook: site.yml
  vars:
    __ray_asked: {verb: restart}
