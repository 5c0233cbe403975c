---
- name: Show the hosts that would change
  rayfleet.cluster._step:
    do: act
