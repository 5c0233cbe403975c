---
# Run by test_filters.py. It only reads the inventory: no task leaves the controller.
- name: Use the public filters
  hosts: localhost
  gather_facts: false
  vars:
    specs: "{{ ['head', 'w1'] | map('extract', hostvars) | map('rayfleet.cluster.node_spec') }}"
    sized: "{{ hostvars.w1 | rayfleet.cluster.node_spec(hardware={'memory': 9 * 2**30}) }}"
  tasks:
    - name: Results
      ansible.builtin.debug:
        msg:
          specs: "{{ specs }}"
          sized: "{{ sized }}"
          head_args: "{{ specs[0] | rayfleet.cluster.start_args }}"
          worker_args: "{{ sized | rayfleet.cluster.start_args }}"
          totals: "{{ specs | rayfleet.cluster.expected_totals }}"
          matching: "{{ specs | rayfleet.cluster.compare(nodes, {'cam': 3.0, 'slot': 2.0}) }}"
          drifting: "{{ [sized] | rayfleet.cluster.compare(nodes, cluster_resources={'cam': 3}) }}"

    - name: Mistakes
      ansible.builtin.debug:
        msg: "{{ hostvars.bad | rayfleet.cluster.node_spec }}"
      ignore_errors: true  # noqa: ignore-errors

    - name: No hardware
      ansible.builtin.debug:
        msg: "{{ specs[1] | rayfleet.cluster.start_args }}"
      ignore_errors: true  # noqa: ignore-errors

    - name: No spec
      ansible.builtin.debug:
        msg: "{{ ['w1'] | rayfleet.cluster.expected_totals }}"
      ignore_errors: true  # noqa: ignore-errors
