---
- name: Stop the new version
  ansible.builtin.systemd_service:
    name: ray.service
    state: stopped

- name: Put the previous files back
  rayfleet.cluster._configure:
    env: "{{ __ray_plan.env }}"
    go_back: true

- name: Start the previous version
  ansible.builtin.import_tasks: start.yml
  when: __ray_plan.installed

- name: Fail, having gone back
  ansible.builtin.fail:
    msg: |-
      The new version failed, so the hosts went back to the previous one.
      Put the inventory back too, and `ray-verify` confirms it.
      {{ __ray_concluded.msg }}
  run_once: true
