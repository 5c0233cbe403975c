from collections.abc import Mapping
from typing import Any

DOCUMENTATION = """
name: start_args
short_description: The arguments of ray start for a node's spec
description:
  - The node's name, resources, labels and ports, as its unit has them.
  - Addresses are not included, since they are found on the hosts.
options:
  _input:
    description: The result of P(rayfleet.cluster.node_spec#filter).
    type: dict
    required: true
author: The rayfleet maintainers
"""

EXAMPLES = """
- name: Show the arguments
  ansible.builtin.debug:
    msg: "{{ spec | rayfleet.cluster.start_args | map('quote') | join(' ') }}"
  vars:
    spec: "{{ hostvars[inventory_hostname] | rayfleet.cluster.node_spec }}"
"""

RETURN = """
_value:
  description: One argument per item, not quoted.
  type: list
  elements: str
"""


def start_args(spec: Mapping[str, Any]) -> list[str]:
    from rayfleet._ansible import filters

    return filters.start_args(spec)


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"start_args": start_args}
