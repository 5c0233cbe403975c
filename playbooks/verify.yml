---
- name: Refuse a faulty inventory before any host is contacted
  ansible.builtin.import_playbook: _declare.yml
  vars:
    __ray_to_look: true

- name: Verify the Ray cluster
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  gather_facts: "{{ lookup('rayfleet.cluster._plan').gather_facts | default(false) }}"
  become: true
  tasks:
    - name: Declare again, with the facts
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: false
      vars:
        __ray_to_look: true
      when: __ray_overview.gather_facts

    - name: Verify
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: verify
        public: false
      vars:
        __ray_compare: "{{ __ray_options | default({}) | combine({'ends_play': true}) }}"
