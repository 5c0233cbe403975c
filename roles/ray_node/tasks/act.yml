---
- name: Go through the phases
  ansible.builtin.include_tasks: phases.yml
  when: lookup('rayfleet.cluster._run', 'involved', inventory_hostname)
