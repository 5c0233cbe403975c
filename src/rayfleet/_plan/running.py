"""What a running node goes by, which its files on disk may no longer say.

A restart follows from a difference in what the user declared, never from one in how a release
writes it down. So a newer unit or supervisor restarts nothing.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from rayfleet import _layout as layout
from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._plan import command, stored
from rayfleet._plan.observed import Host
from rayfleet._plan.stored import Record, Started


@dataclass(frozen=True)
class Running:
    flags: Mapping[str, str]
    resources: Mapping[str, int]
    """Those of its flags, with any live change."""
    labels: Mapping[str, str]
    started: Started

    @classmethod
    def on(cls, host: Host) -> Self:
        flags = stored.flags_of(host.unit().command)
        resources, labels = command.offer_in(flags)
        resources |= stored.from_json(host.text(layout.RESIZE)).get("resources", {})
        return cls(flags, resources, labels, last_start(host))


def last_start(host: Host) -> Started:
    text = host.text(layout.STARTED)
    return Started.read(text) or _from_checksums(host, stored.from_json(text))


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


def _from_checksums(host: Host, checksums: Mapping[str, str]) -> Started:
    """A started.json with no format has only checksums. Files that still match tell the rest."""
    files = {path: checksums[path] for path in layout.INPUTS if path in checksums}
    record = Record.read(host.text(layout.RECORD))
    if not record or any(
        checksums.get(p) != host.checksum(p) for p in (layout.UNIT, layout.RECORD)
    ):
        return Started(files, None, None)
    lines = re.findall(r"^(?:Environment=)?(\w+)=(.*)$", host.text(layout.UNIT) or "", re.MULTILINE)
    unit = dict(lines)
    temp, spill = (
        folder and folder.rpartition("/")[0] for folder in (record.temp_dir, record.spill_dir)
    )
    writable = unit.get("ReadWritePaths", "").split()[len({temp, spill} - {None}) :]
    settings = _given(
        ray_extra_path=unit.get("PATH", "").removesuffix(f":{command.SYSTEM_PATH}").split(":")[1:],
        ray_gpus="CUDA_VISIBLE_DEVICES" in unit and (unit["CUDA_VISIBLE_DEVICES"] or "none"),
        ray_service_groups=unit.get("SupplementaryGroups", "").split(),
        ray_writable_paths=writable,
        ray_temp_dir=temp,
        ray_spill_dir=spill,
        ray_head_storage=record.storage == "disk",
        ray_ports=_metrics_ports(record.ports),
    )
    return Started(files, settings, None)
