---
- name: Look at the hosts
  rayfleet.cluster._observe:

- name: Check that this is meant
  rayfleet.cluster._guard:
    spare_jobs: "{{ __ray_guard.spare_jobs | default(omit) }}"
    confirmed: "{{ __ray_guard.confirmed | default(omit) }}"
  run_once: true
  delegate_to: "{{ __ray_head }}"
