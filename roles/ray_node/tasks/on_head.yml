---
# The one way to the head. A play of its own would be skipped under --limit.
- name: "{{ __ray_title }}"  # noqa: var-naming[read-only]
  rayfleet.cluster._step:
    do: "{{ __ray_do }}"
    arguments: "{{ __ray_with | default({}) }}"
  run_once: true
  delegate_to: "{{ __ray_head }}"
  vars:
    # Ansible renders the head's ansible_host and ansible_user with this name, not with the head's.
    inventory_hostname: "{{ __ray_head }}"  # noqa: var-naming[read-only]
