---
- name: Verify the Ray cluster
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  gather_facts: "{{ hostvars[groups.ray_head[0] | default('localhost')].ray_gather_facts | default(false) }}"
  become: true
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: false
      vars:
        __ray_to_look: true

    - name: Verify
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: verify
        public: false
      vars:
        __ray_compare: "{{ __ray_options | default({}) | combine({'ends_play': true}) }}"
