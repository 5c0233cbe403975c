from collections.abc import Mapping, Sequence
from typing import Any

DOCUMENTATION = """
name: compare
short_description: Compare specs with what Ray reports
description:
  - Compares each host with the node of its name, so that swapped maps fail with equal totals.
  - To read a live cluster as well, use M(rayfleet.cluster.verify).
positional: nodes, cluster_resources, node_totals
options:
  _input:
    description: Results of P(rayfleet.cluster.node_spec#filter), one for each host.
    type: list
    elements: dict
    required: true
  nodes:
    description: What C(ray.nodes) returned.
    type: list
    elements: dict
    required: true
  cluster_resources:
    description: What C(ray.cluster_resources) returned. Without it, totals are not compared.
    type: dict
  node_totals:
    description:
      - The scheduler's totals by node id, from C(ray._private.state.total_resources_per_node).
      - Give it if nodes are changed live, since C(ray.nodes) keeps the totals of their start.
    type: dict
author: The rayfleet maintainers
"""

EXAMPLES = """
- name: Check a saved listing
  ansible.builtin.assert:
    that: (specs | rayfleet.cluster.compare(lookup('file', 'nodes.json') | from_json)).ok
"""

RETURN = """
_value:
  description: C(ok), and C(findings) as in the JSON of C(ray-verify).
  type: dict
"""


def compare(
    specs: Sequence[Mapping[str, Any]],
    nodes: Sequence[Mapping[str, Any]],
    cluster_resources: Mapping[str, float] | None = None,
    node_totals: Mapping[str, Mapping[str, float]] | None = None,
) -> dict[str, Any]:
    from rayfleet._ansible import filters

    return filters.compare(specs, nodes, cluster_resources, node_totals)


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"compare": compare}
