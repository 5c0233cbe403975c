"""Collects, on a host, what may explain a missing node. Changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import host, layout, network, services, system


def examine(knock: Sequence[tuple[str, int]] = ()) -> dict[str, Any]:
    """With `knock`, also whether these TCP ports can be reached."""
    targets = [(address, port) for address, port in knock]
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
