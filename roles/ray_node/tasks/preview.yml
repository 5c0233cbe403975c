---
- name: Show the hosts that would change
  rayfleet.cluster._step:
    do: act
  when: lookup('rayfleet.cluster._run', 'involved', inventory_hostname)
