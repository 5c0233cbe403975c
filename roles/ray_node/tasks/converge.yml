---
# The order of the phases is in rayfleet/_rollout/order.py.
- name: Observe the heads
  ansible.builtin.import_tasks: on_heads.yml
  vars:
    __ray_title: Look at the head
    __ray_do: observe
    __ray_with: {head: true}

- name: Look at the workers
  rayfleet.cluster._step:
    do: observe
  when:
    - inventory_hostname not in groups.ray_head
    - lookup('rayfleet.cluster._run', 'questions', inventory_hostname)

- name: Plan
  ansible.builtin.import_tasks: on_head.yml
  vars:
    __ray_title: Plan, and fetch the packages that hosts lack
    __ray_do: plan
    __ray_with: {settle: "{{ __ray_settle_seconds }}"}

- name: Go through the phases
  ansible.builtin.include_tasks: "{{ 'preview.yml' if ansible_check_mode else 'phases.yml' }}"
  when: lookup('rayfleet.cluster._run', 'involved', inventory_hostname)
