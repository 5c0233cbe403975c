---
- name: "{{ __ray_run.title }}"
  rayfleet.cluster._step:
    do: act
  when: lookup('rayfleet.cluster._run', 'due', inventory_hostname)

- name: Advance
  ansible.builtin.import_tasks: on_head.yml
  vars:
    __ray_title: See how that went
    __ray_do: advance
