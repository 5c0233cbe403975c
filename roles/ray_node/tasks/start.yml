---
# This returns once the head lists the node. If it fails, verifying follows and finds the cause.
- name: Start Ray
  ansible.builtin.systemd_service:
    name: ray.service
    state: "{{ 'restarted' if __ray_plan.restart else omit }}"
    enabled: true
    daemon_reload: "{{ __ray_plan.reload }}"
  register: __ray_started
  failed_when: __ray_started is failed and __ray_started.msg is not match('Unable to (re)?start')
  when: __ray_plan.restart or __ray_plan.enable
