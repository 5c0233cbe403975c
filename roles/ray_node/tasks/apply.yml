---
- name: Announce
  ansible.builtin.import_tasks: announce.yml

- name: Make the service's account, and set who may run jobs
  rayfleet.cluster._accounts:
    members: "{{ __ray_plan.members }}"
  when: __ray_plan.account or __ray_plan.members | length > 0

- name: Send the packages and build the environment, while the old one keeps serving
  rayfleet.cluster._install:
  when: __ray_plan.builds

- name: Go on only if the hosts that others depend on are prepared
  ansible.builtin.assert:
    that: __ray_overview.must_be_staged is subset(ansible_play_hosts)
    fail_msg: >-
      {{ __ray_overview.must_be_staged | difference(ansible_play_hosts) | join(', ') }}
      could not be prepared, so no node was restarted.
    quiet: true
  run_once: true

- name: Make the credentials
  ansible.builtin.include_tasks: credentials.yml
  when: __ray_plan.needs_token or __ray_plan.certificate_days is not none

- name: Set the firewall
  ansible.builtin.include_tasks: firewall.yml
  when: __ray_plan.firewall is not none

- name: Switch over
  ansible.builtin.include_tasks: "{{ 'change_version.yml' if __ray_overview.can_go_back else 'switch.yml' }}"
  when: not __ray_plan.in_batch
