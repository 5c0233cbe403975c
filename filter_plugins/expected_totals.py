from collections.abc import Mapping, Sequence
from typing import Any

DOCUMENTATION = """
name: expected_totals
short_description: What ray.cluster_resources() should report for some specs
description:
  - Sums each resource. A total is V(null) if any host leaves its share to the hardware.
options:
  _input:
    description: Results of P(rayfleet.cluster.node_spec#filter).
    type: list
    elements: dict
    required: true
author: The rayfleet maintainers
"""

EXAMPLES = """
- name: Show the workers' totals
  ansible.builtin.debug:
    msg: "{{ specs | rayfleet.cluster.expected_totals }}"
  vars:
    specs: "{{ groups.ray_worker | map('extract', hostvars) | map('rayfleet.cluster.node_spec') }}"
"""

RETURN = """
_value:
  description: The total of each resource.
  type: dict
"""


def expected_totals(specs: Sequence[Mapping[str, Any]]) -> dict[str, int | None]:
    from rayfleet._ansible import filters

    return filters.expected_totals(specs)


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"expected_totals": expected_totals}
