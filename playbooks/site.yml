---
- name: Refuse a faulty inventory before any host is contacted
  ansible.builtin.import_playbook: _declare.yml

- name: Converge the Ray cluster
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  gather_facts: "{{ lookup('rayfleet.cluster._plan').gather_facts | default(false) }}"
  become: true
  tasks:
    - name: Declare again, with the facts
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: false
      when: __ray_overview.gather_facts

    - name: Plan, and apply what needs no turn
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: converge
        public: false

    - name: Go on to the next play, unless some nodes have started and others are to restart
      ansible.builtin.meta: end_play
      when: ansible_check_mode or not lookup('rayfleet.cluster._plan').verify_between

    - name: Verify what has started before anything that runs is restarted
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: verify
        public: false
      vars:
        __ray_compare:
          hosts: "{{ __ray_overview.at_once }}"
          wait: "{{ __ray_settle_seconds }}"
          probe: true

- name: Restart running workers in batches
  hosts: "{{ [] if ansible_check_mode else lookup('rayfleet.cluster._plan').in_batches | default([]) }}"
  serial: "{{ lookup('rayfleet.cluster._plan').serial | default(1) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Restart a batch
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: batch
        public: false

- name: Verify the Ray cluster
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  gather_facts: false
  become: true
  tasks:
    - name: End a run that has only looked
      ansible.builtin.meta: end_play
      when: ansible_check_mode

    - name: Verify
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: verify
        public: false
      vars:
        __ray_compare:
          wait: "{{ __ray_settle_seconds }}"
          probe: "{{ __ray_overview.at_once + __ray_overview.in_batches }}"
          ends_play: true
