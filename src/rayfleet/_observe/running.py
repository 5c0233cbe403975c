"""What a running node goes by, which its files on disk may no longer say.

A restart follows from a difference in what the user declared, never from one in how a release
writes it down. So a newer unit or supervisor restarts nothing.
"""

from collections.abc import Mapping
from typing import Any, Self

from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._host import offers
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout, records
from rayfleet._host.wire.records import Started
from rayfleet._observe import command
from rayfleet._observe.host import Host


@frozen
class Running:
    flags: Mapping[str, str]
    resources: Mapping[str, int]
    """Those of its flags, with any live change."""
    labels: Mapping[str, str]
    started: Started

    @classmethod
    def on(cls, host: Host) -> Self:
        flags = records.flags_of(host.unit().command)
        resources, labels = command.offer_in(flags)
        live_change = records.from_json(host.text(layout.RESIZE)).get("resources", {})
        resources |= offers.declared(live_change)
        return cls(flags, resources, labels, last_start(host))


def last_start(host: Host) -> Started:
    """What the node's supervisor noted as it started. Empty if it left no note."""
    return Started.read(host.text(layout.STARTED)) or Started({}, None, None)


def storage_in_use(host: Host) -> str | None:
    """Where a head has the cluster's state now, which its files may say only of its next start."""
    if not (record := host.record):
        return None
    if record.failover:
        return record.storage
    if (settings := last_start(host).settings) is not None:
        return "disk" if settings.get("ray_head_storage") else "memory"
    return None if host.unit().active else record.storage


def start_settings(node: NodeSpec, settings: Settings) -> dict[str, Any]:
    """The variables that count only at a start, and that no flag and no input file shows."""
    return _given(
        ray_extra_path=list(node.extra_path),
        ray_gpus=None if node.gpus is None else ",".join(map(str, node.gpus)) or "none",
        ray_service_groups=list(node.service_groups),
        ray_writable_paths=list(node.writable_paths),
        ray_temp_dir=node.temp_dir and layout.scratch(node.temp_dir),
        ray_spill_dir=node.spill_dir and layout.scratch(node.spill_dir),
        ray_client=node.is_sole_head and not settings.client and "off",
        ray_profiling=settings.profiling,
        ray_head_storage=settings.head_storage == "disk",
        ray_ports=node.is_sole_head and _metrics_ports(node.ports),
    )


def _given(**settings: object) -> dict[str, Any]:
    """Without the unset ones, so that a later release can add to them."""
    return {name: value for name, value in settings.items() if value}


def _metrics_ports(ports: Mapping[str, int]) -> dict[str, int]:
    return {name: port for name, port in ports.items() if name.endswith("_metrics")}
