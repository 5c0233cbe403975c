---
- name: Look at the head
  rayfleet.cluster._observe:
    head: true
  run_once: true
  delegate_to: "{{ __ray_head }}"

- name: Look at the workers
  rayfleet.cluster._observe:
  when: inventory_hostname != __ray_head

- name: Plan, and fetch the packages that hosts lack
  rayfleet.cluster._plan:
    verb: "{{ __ray_verb | default(omit) }}"
  run_once: true
  delegate_to: "{{ __ray_head }}"

- name: Change the hosts that differ
  ansible.builtin.include_tasks: "{{ 'announce.yml' if ansible_check_mode else 'apply.yml' }}"
  when: __ray_plan.reasons | length > 0

# Last, so that a version change that was taken back leaves the lock as it was.
- name: Keep the package lock on the head
  rayfleet.cluster._configure:
    entries: "{{ __ray_overview.lock }}"
  run_once: true
  delegate_to: "{{ __ray_head }}"
  when: not ansible_check_mode and __ray_overview.lock | length > 0
