"""The documentation of `rayfleet.cluster.verify`. Its action plugin does the work."""

DOCUMENTATION = """
module: verify
short_description: Compare a live Ray cluster with the inventory
description:
  - Compares C(ray.nodes) with each host, and C(ray.cluster_resources) with the totals.
  - Fails if they differ. Changes nothing.
  - Run it once, on the head, as root. With C(--limit), only those hosts are compared.
  - The playbook C(rayfleet.cluster.verify) also looks for the cause of a missing node.
options:
  wait:
    description: How many seconds to keep polling until the cluster matches.
    type: float
    default: 0
  probe:
    description: Run a task on every node, and fetch an object from it.
    type: bool
    default: false
  strict:
    description: Fail when work is waiting.
    type: bool
    default: false
author: The rayfleet maintainers
"""

EXAMPLES = """
- name: Wait for the cluster after a reboot
  rayfleet.cluster.verify:
    wait: 60
  run_once: true
  delegate_to: "{{ groups.ray_head[0] }}"
  become: true
"""

RETURN = """
report:
  description: The same as the JSON of C(ray-verify).
  returned: unless the inventory is refused
  type: dict
"""
