---
- name: Take our rules out of force
  ansible.builtin.systemd_service:
    name: ray-firewall.service
    state: stopped
    enabled: false
  when: __ray_plan.firewall.action == 'remove'

- name: Write or remove the rules
  rayfleet.cluster._configure:
    entries: "{{ __ray_plan.firewall.entries }}"

- name: Put our rules in force
  ansible.builtin.systemd_service:
    name: ray-firewall.service
    state: reloaded
    enabled: true
  when: __ray_plan.firewall.action == 'load'
