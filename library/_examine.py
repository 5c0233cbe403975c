"""Collects, on a host, what may explain a missing node. Changes nothing."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import host, layout, network, services, system

DOCUMENTATION = """
module: _examine
short_description: Look for the cause of a missing node (private to rayfleet)
description: Returns the service's state and log, and whether the given TCP ports can be reached.
author: The rayfleet maintainers
"""


def examine(targets: list[tuple[str, int]]) -> dict[str, Any]:
    node = host.read_map(layout.RECORD)
    node = node if "ports" in node else {}
    installed = next(Path(layout.CURRENT).glob("lib/*/site-packages/ray-*.dist-info"), None)
    return {
        "node": node,
        "service": services.states(layout.SERVICE).get(layout.SERVICE),
        "journal": services.journal(layout.SERVICE),
        "token": host.checksum(layout.TOKEN),
        "ray_version": installed.stem.partition("-")[2] if installed else None,
        "free": host.free_bytes(Path(layout.TEMP).resolve()),
        "listening": [entry["port"] for entry in network.listeners(node["ports"].values())]
        if node
        else [],
        "firewall_manager": system.firewall_manager(),
        "knocks": [[*target, answer] for target, answer in zip(targets, network.knock(targets))],
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={"knock": {"type": "list", "elements": "list", "default": []}},
        supports_check_mode=True,
    )
    targets = [(address, port) for address, port in module.params["knock"]]
    module.exit_json(changed=False, examined=examine(targets))


if __name__ == "__main__":
    main()
