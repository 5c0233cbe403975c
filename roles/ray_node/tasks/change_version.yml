---
- name: Change the version on all hosts together, or on none
  block:
    - name: Switch
      ansible.builtin.import_tasks: switch.yml

    - name: Verify the new version
      ansible.builtin.import_tasks: verify.yml
      vars:
        __ray_compare:
          wait: "{{ __ray_settle_seconds }}"
          probe: true
  rescue:
    - name: Stop the new version
      ansible.builtin.systemd_service:
        name: ray.service
        state: stopped
      failed_when: false  # a host that is new in this run may have no unit

    - name: Put the previous files back
      rayfleet.cluster._configure:
        env: "{{ __ray_plan.env }}"
        go_back: true

    - name: Start the previous version on the head
      ansible.builtin.import_tasks: start.yml
      when: __ray_plan.role == 'head'

    - name: Start the previous version on the workers
      ansible.builtin.import_tasks: start.yml
      when: __ray_plan.role == 'worker' and __ray_plan.installed

    - name: Fail, having gone back
      ansible.builtin.fail:
        msg: >-
          The new version failed, for the reasons above, so the hosts went back to the previous one.
          Put the inventory back too, and `ray-verify` confirms it.
      run_once: true
