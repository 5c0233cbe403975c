"""Asks whether a host answers, and whether it leads. Changes nothing."""

from __future__ import annotations

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, services
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call


@frozen
class Reached:
    boot: str | None
    """The id of the present boot. None while the host boots or shuts down."""
    is_head: bool
    leads: bool


@frozen
class Reach(Call[Reached]):
    def run(self) -> Reached:
        return Reached(
            boot=None if disk.exists("/run/nologin") else services.boot_id(),
            is_head=disk.read_map(layout.RECORD).get("role") == "head",
            leads=disk.exists(layout.LEADING),
        )
