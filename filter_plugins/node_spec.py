from collections.abc import Mapping
from typing import Any

DOCUMENTATION = """
name: node_spec
short_description: What a host's variables say that its node offers
description:
  - Validates one host's C(ray_*) variables and merges their layers, as the playbooks do.
  - Fails with every mistake that it finds, each with its fix.
options:
  _input:
    description: The host's variables, with C(inventory_hostname).
    type: dict
    required: true
  hardware:
    description:
      - The host's totals of C(CPU), C(GPU) and C(memory), in bytes.
      - A quantity that needs a total that is not given here is V(null).
    type: dict
author: The rayfleet maintainers
"""

EXAMPLES = """
- name: Show what each host will offer
  ansible.builtin.debug:
    msg: "{{ (hostvars[inventory_hostname] | rayfleet.cluster.node_spec).resources }}"
"""

RETURN = """
_value:
  description: C(name), C(role), C(resources), C(labels), C(derivations) and C(ports).
  type: dict
"""


def node_spec(
    variables: Mapping[str, Any], hardware: Mapping[str, int] | None = None
) -> dict[str, Any]:
    from rayfleet._ansible import filters

    return filters.node_spec(variables, hardware)


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"node_spec": node_spec}
