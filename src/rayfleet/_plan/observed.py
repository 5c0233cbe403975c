"""Step 2, observe: what to ask a host, and the shape of its answer."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from rayfleet._declare.network import single_ports
from rayfleet._declare.software import HostPython
from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._plan import layout

RECORD_FORMAT = 1


def scratch_folders(node: NodeSpec) -> list[str]:
    return sorted({layout.scratch(folder) for folder in (node.temp_dir, node.spill_dir) if folder})


def questions(node: NodeSpec, settings: Settings) -> dict[str, Any]:
    """The arguments of the observing module."""
    return {
        "python": node.python.command if isinstance(node.python, HostPython) else None,
        "resolve": node.ssh_address if node.is_head else None,
        "ports": sorted(single_ports(node.ports).values()),
        "users": list(node.users or ()),
        "groups": list(node.service_groups),
        "folders": [layout.HOME, *scratch_folders(node), *node.writable_paths],
        "firewall": settings.firewall,
    }


@dataclass(frozen=True)
class File:
    mode: int
    owner: str | None
    group: str | None
    link: str | None = None
    checksum: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class Unit:
    installed: bool = False
    state: str = "inactive"
    enabled: bool = False
    restarts: int = 0
    needs_reload: bool = False
    status: str = ""
    uptime: float = 0
    command: Sequence[str] = ()
    revision: str | None = None
    command_dropins: Sequence[str] = ()

    @property
    def active(self) -> bool:
        return self.state == "active"

    @property
    def stopped(self) -> bool:
        """Not the opposite of active: a unit may be starting, stopping or between two tries."""
        return self.state in ("inactive", "failed")


@dataclass(frozen=True)
class Hardware:
    machine: str
    libc: str | None
    cpus: int
    memory: int
    shm: int
    nvidia_smi: str | None

    @property
    def gpus(self) -> dict[int, str]:
        """Each card's model, by index, from `nvidia-smi --query-gpu=index,name --format=csv`."""
        rows = csv.reader((self.nvidia_smi or "").splitlines(), skipinitialspace=True)
        return {int(row[0]): ", ".join(row[1:]) for row in rows if row[1:] and row[0].isdecimal()}


@dataclass(frozen=True)
class Network:
    addresses: Sequence[Sequence[str]]
    """Pairs of an interface and an address."""
    resolved: Sequence[str]
    ssh_arrival: str | None
    route_source: str | None


@dataclass(frozen=True)
class Accounts:
    service_uid: int | None
    members: Sequence[str] | None
    ssh_user: str | None
    missing_users: Sequence[str]
    missing_groups: Sequence[str]


@dataclass(frozen=True)
class Record:
    """/etc/ray/node.json: the supervisor's settings, and what the host says that it is."""

    cluster: str
    name: str
    role: str
    address: str
    head_ip: str
    head_port: int
    version: str
    python: str
    auth: bool
    tls: bool
    storage: str | None
    ports: Mapping[str, int]
    temp_dir: str | None
    spill_dir: str | None
    drain_seconds: int
    format: int = RECORD_FORMAT


@dataclass(frozen=True)
class Host:
    name: str
    has_systemd: bool
    hardware: Hardware
    python: Mapping[str, str] | None
    network: Network
    listeners: Sequence[Mapping[str, Any]]
    accounts: Accounts
    files: Mapping[str, File]
    free: Mapping[str, int]
    envs: Mapping[str, Sequence[str] | None]
    wheels: Sequence[str]
    pythons: Sequence[str]
    units: Mapping[str, Unit]
    started_with: Mapping[str, str]
    certificate: str | None
    trusted: str | None
    authority: str | None
    firewall: Mapping[str, Any] | None

    @classmethod
    def from_dict(cls, name: str, data: Mapping[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "hardware": Hardware(**data["hardware"]),
            "network": Network(**data["network"]),
            "accounts": Accounts(**data["accounts"]),
            "files": {path: File(**file) for path, file in data["files"].items()},
            "units": {unit: Unit(**state) for unit, state in data["units"].items()},
        }
        return cls(name=name, **{**data, **typed})

    def unit(self, name: str = layout.SERVICE) -> Unit:
        return self.units.get(name, Unit())

    def text(self, path: str) -> str | None:
        return self.files[path].text if path in self.files else None

    def checksum(self, path: str) -> str | None:
        return self.files[path].checksum if path in self.files else None

    def _bears_our_mark(self, unit: str) -> bool:
        return "rayfleet" in (self.text(f"{layout.UNITS}/{unit}") or "")

    @property
    def has_our_service(self) -> bool:
        """By either sign, since a hand edit may have taken away the other."""
        return bool(self.record) or self._bears_our_mark(layout.SERVICE)

    @property
    def apps(self) -> list[str]:
        """The units of the apps that we installed."""
        return [u for u in self.units if u.startswith("ray-app-") and self._bears_our_mark(u)]

    @property
    def running_env(self) -> str | None:
        command = self.unit().command
        ours = command and command[0].startswith(f"{layout.OPT}/envs/")
        return command[0].split("/")[4] if ours else None

    @cached_property
    def record(self) -> Record | None:
        """None if there is none, or it is damaged: the next run writes it again."""
        try:
            data = json.loads(self.text(layout.RECORD) or "")
            if data["format"] > RECORD_FORMAT:
                message = f"{layout.RECORD} was written by a later release of rayfleet"
                raise RefusalError(Finding(Code.FORMAT_UNKNOWN, self.name, message, "Upgrade."))
            return Record(**data)
        except (ValueError, KeyError, TypeError):
            return None
