---
- name: Wind the cluster down
  ansible.builtin.include_tasks: wind_down.yml
  when: __ray_overview.winds_down

- name: Remove the apps that are no longer declared
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: stopped
    enabled: false
  loop: "{{ __ray_plan.apps.remove }}"

- name: Configure
  ansible.builtin.import_tasks: configure.yml

- name: Start the head, and the workers, which wait for it
  ansible.builtin.import_tasks: start.yml

- name: Start the apps
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: restarted
    enabled: true
    no_block: true  # whether they are up is for verifying to say
  loop: "{{ __ray_plan.apps.restart }}"
