---
- name: Read the inventory
  rayfleet.cluster._declare:
    group: "{{ __ray_group | default(omit) }}"
    to_look: "{{ __ray_to_look | default(false) }}"
  run_once: true
