"""Collects, on a host, what may explain a missing node. Changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rayfleet._host import firewall
from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, network, services
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call
from rayfleet._host.wire.observation import Examination
from rayfleet._host.wire.records import Record


@frozen
class Examine(Call[Examination]):
    doors: Sequence[tuple[str, int]] = ()
    """The addresses and TCP ports of other hosts, to try from here."""

    def run(self) -> Examination:
        record = Record.read(disk.read_text(layout.RECORD))
        installed = disk.matching(f"{layout.CURRENT}/lib/*/site-packages/ray-*.dist-info")
        listeners = network.listeners(record.ports.values() if record else ())
        return Examination(
            record=record,
            service=services.states(layout.SERVICE).get(layout.SERVICE),
            journal=services.journal(layout.SERVICE),
            token=disk.checksum(layout.TOKEN),
            ray_version=Path(installed[0]).stem.partition("-")[2] if installed else None,
            free=disk.free_bytes(Path(layout.TEMP).resolve()),
            listening=[listener.port for listener in listeners],
            knocks=network.knock_at_all(self.doors),
            firewall_manager=firewall.active_manager(),
        )
