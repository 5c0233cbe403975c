---
# Private: run by `rayfleet bundle`.
- name: Bundle the packages
  hosts: "{{ groups | rayfleet.cluster._play_hosts }}"
  strategy: linear
  gather_facts: false
  become: true
  tasks:
    - name: Declare
      ansible.builtin.import_role:
        name: rayfleet.cluster.ray_node
        tasks_from: declare
        public: true

    - name: Look at the hosts
      rayfleet.cluster._step:
        do: observe
      ignore_unreachable: true  # the next task names them
      when: __ray_options.platforms | length == 0

    - name: Write the bundle
      rayfleet.cluster._step:
        do: bundle
        folder: "{{ __ray_options.folder }}"
        platforms: "{{ __ray_options.platforms }}"
      run_once: true
