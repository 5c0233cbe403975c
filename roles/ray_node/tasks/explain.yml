---
- name: Look for the cause on the hosts
  rayfleet.cluster._examine:
  when: inventory_hostname in __ray_compared.suspects

- name: Say what is wrong, and why
  rayfleet.cluster._conclude:
  run_once: true
  delegate_to: "{{ __ray_head }}"
  register: __ray_concluded
  failed_when: not __ray_compare.goes_on | default(false)
