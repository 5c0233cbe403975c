---
- name: Declare
  ansible.builtin.import_tasks: declare.yml

# This spares a skip on every host.
- name: End a play that needs no facts
  ansible.builtin.meta: end_play
  when: not __ray_run.gather_facts

- name: See that the hosts answer
  rayfleet.cluster._step:
    do: reach

- name: Gather facts
  ansible.builtin.gather_facts:
  when: not lookup('rayfleet.cluster._run', 'lost', inventory_hostname)

- name: Declare again
  ansible.builtin.import_tasks: declare.yml
  vars:
    __ray_again: true
