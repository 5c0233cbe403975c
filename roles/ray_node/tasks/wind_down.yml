---
# Apps first, since their actors would keep the workers from draining.
- name: Stop the apps
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: stopped
  loop: "{{ __ray_plan.wind_down.apps }}"

# All drain at the same time, however few forks there are, while the head is still there.
- name: Stop the workers
  when: __ray_plan.role == 'worker' and __ray_plan.wind_down.node
  block:
    - name: Have the workers drain
      ansible.builtin.systemd_service:
        name: ray.service
        state: stopped
        no_block: true

    - name: Wait until they have stopped
      ansible.builtin.systemd_service:
        name: ray.service
        state: stopped

- name: Stop the head
  ansible.builtin.systemd_service:
    name: ray.service
    state: stopped
  when: __ray_plan.role == 'head' and __ray_plan.wind_down.node
