---
- name: Look for the cause on the hosts
  rayfleet.cluster._step:
    do: examine
  when: lookup('rayfleet.cluster._run', 'suspect', inventory_hostname)

- name: Diagnose
  ansible.builtin.import_tasks: on_head.yml
  vars:
    __ray_title: Find the cause
    __ray_do: diagnose

- name: Go back from a version that failed
  ansible.builtin.include_tasks: phases.yml
  when: lookup('rayfleet.cluster._run', 'involved', inventory_hostname)

- name: Say what is wrong, and why
  rayfleet.cluster._step:
    do: conclude
  run_once: true
