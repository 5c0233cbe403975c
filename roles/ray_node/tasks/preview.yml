---
# Unlike a skipped task, this starts no process for a host.
- name: Leave out the hosts that have nothing to show
  ansible.builtin.meta: end_role
  when: not lookup('rayfleet.cluster._run', 'involved', inventory_hostname)

- name: Show the hosts that would change
  rayfleet.cluster._step:
    do: act
