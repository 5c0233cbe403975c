---
- name: Create the group ray
  ansible.builtin.group:
    name: ray
    system: true
  when: __ray_plan.account

- name: Create the user ray
  ansible.builtin.user:
    name: ray
    group: ray
    system: true
    comment: rayfleet service account
    home: /var/lib/ray
    create_home: false
    shell: /usr/sbin/nologin
  when: __ray_plan.account

# Unlike the user module, gpasswd also takes logins that come from a directory service.
- name: Set who may run jobs
  ansible.builtin.command:
    argv: "{{ ['gpasswd'] + item + ['ray'] }}"
  loop: "{{ __ray_plan.members }}"
  changed_when: true

- name: Send the packages
  ansible.builtin.copy:
    src: "{{ __ray_plan.install.source }}"
    dest: /opt/ray/incoming/
    mode: "0600"
    directory_mode: "0755"
  diff: false
  when: __ray_plan.builds and __ray_plan.install.source is not none

- name: Build the environment
  rayfleet.cluster._install:
    environment: "{{ __ray_plan.install }}"
  when: __ray_plan.builds
