"""What to ask a host, and the shape of its answer."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from rayfleet import _layout as layout
from rayfleet._declare.network import single_ports
from rayfleet._declare.software import HostPython
from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._plan import stored
from rayfleet._plan.stored import Heads, Record, Underway


def scratch_folders(node: NodeSpec, settings: Settings) -> list[str]:
    folders = filter(None, (node.temp_dir, node.spill_dir))
    return sorted({layout.own_scratch(folder, node.name, settings.name) for folder in folders})


def questions(node: NodeSpec, settings: Settings) -> dict[str, Any]:
    """The arguments of the call `observe`."""
    return {
        "python": node.python.command if isinstance(node.python, HostPython) else None,
        "resolve": node.ssh_address if node.is_head else None,
        "ports": sorted(single_ports(node.ports).values()),
        "users": list(node.users or ()),
        "groups": list(node.service_groups),
        "folders": [layout.HOME, *scratch_folders(node, settings), *node.writable_paths],
        "firewall": settings.firewall,
        "packages": list(node.system_packages),
        "markers": {path: layout.marker(path, settings.name) for path in settings.shared_paths},
        "uid": node.uid,
        "schedules": [a.schedule for a in settings.apps.values() if a.schedule and node.is_head],
        "slices": any(isinstance(card, str) for card in node.gpus or ()),
    }


@dataclass(frozen=True)
class File:
    mode: int
    owner: str | None
    group: str | None
    link: str | None = None
    checksum: str | None = None
    text: str | None = None
    ours: bool = True
    modified: float = 0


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
    nvidia_smi_failure: str | None = None
    """If there is one, the host's cards are unknown."""
    nvidia_smi_list: str | None = None

    @property
    def slices(self) -> dict[str, str]:
        """Each MIG slice's profile, by UUID, from `nvidia-smi -L`."""
        found = re.findall(r"(MIG \S+) +Device +\d+: \(UUID: (\S+)\)", self.nvidia_smi_list or "")
        return {uuid: profile for profile, uuid in found}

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
    primary_members: Sequence[str] = ()
    is_ours: bool = False
    uid_holder: str | None = None
    """The user who has the id that ray_uid names."""


@dataclass(frozen=True)
class Environment:
    packages: Sequence[str] | None
    """What is really installed, as `name-version`. None if it is not whole."""
    contents: str
    """The name for what it was made of."""
    wheels: Sequence[str]
    built: Sequence[str] = ()


@dataclass(frozen=True)
class Host:
    name: str
    machine: str
    """The same under every name that the host is reached by."""
    has_systemd: bool
    hardware: Hardware
    python: Mapping[str, str] | None
    network: Network
    listeners: Sequence[Mapping[str, Any]]
    accounts: Accounts
    files: Mapping[str, File]
    claimed: Sequence[str]
    """The paths that are listed as ours, whether they exist or not."""
    free: Mapping[str, int]
    envs: Mapping[str, Environment]
    wheels: Sequence[str]
    pythons: Sequence[str]
    strangers: Sequence[str]
    """Others' environments, wheels and Pythons, in the folders where ours go."""
    units: Mapping[str, Unit]
    token_flaw: str | None
    certificate: str | None
    trusted: str | None
    authority: str | None
    firewall: Mapping[str, Any] | None
    wants_reboot: bool | None = None
    missing_packages: Sequence[str] = ()
    other_pythons: Sequence[str] = ()
    shares: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For each shared path, any `fault` in reaching it, and the `marker` that the service reads."""
    beacons: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """On one of several heads, the `state` of each head that it hears."""
    copies: Sequence[str] = ()
    bad_schedules: Sequence[str] = ()
    primary: str | None = None
    """The address of the store's primary, as its Sentinel last knew it."""

    @classmethod
    def from_dict(cls, name: str, data: Mapping[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "hardware": Hardware(**data["hardware"]),
            "network": Network(**data["network"]),
            "accounts": Accounts(**data["accounts"]),
            "files": {path: File(**file) for path, file in data["files"].items()},
            "envs": {name: Environment(**env) for name, env in data["envs"].items()},
            "units": {unit: Unit(**state) for unit, state in data["units"].items()},
        }
        return cls(name=name, **{**data, **typed})

    def unit(self, name: str = layout.SERVICE) -> Unit:
        return self.units.get(name, Unit())

    def text(self, path: str) -> str | None:
        return self.files[path].text if path in self.files else None

    def checksum(self, path: str) -> str | None:
        return self.files[path].checksum if path in self.files else None

    def has_ours(self, path: str) -> bool:
        return path in self.files and self.files[path].ours

    def has_foreign(self, path: str) -> bool:
        return path in self.files and not self.files[path].ours

    @property
    def has_our_service(self) -> bool:
        return self.has_ours(layout.UNIT)

    @property
    def may_be_running(self) -> bool:
        return self.has_our_service and not self.unit().stopped

    @property
    def apps(self) -> list[str]:
        """The units of the apps that we installed."""
        units = (unit for unit in self.units if unit.startswith("ray-app-"))
        return [unit for unit in units if self.has_ours(f"{layout.UNITS}/{unit}")]

    @property
    def running_env(self) -> str | None:
        return self.env_of(layout.SERVICE)

    def env_of(self, unit: str) -> str | None:
        command = self.unit(unit).command
        ours = command and command[0].startswith(f"{layout.ENVS}/")
        return command[0].removeprefix(f"{layout.ENVS}/").partition("/")[0] if ours else None

    @property
    def current_env(self) -> str | None:
        link = self.files[layout.CURRENT].link if self.has_ours(layout.CURRENT) else None
        return link and link.rpartition("/")[2]

    @cached_property
    def record(self) -> Record | None:
        """What the host was deployed as. None if it was not, or if nothing there says."""
        intact = Record.read(self.text(layout.RECORD))
        return intact or Record.salvage(
            *(self.text(p) or "" for p in (layout.UNIT, layout.CLIENT_ENV))
        )

    @property
    def record_is_damaged(self) -> bool:
        return self.has_our_service and not Record.read(self.text(layout.RECORD))

    @cached_property
    def heads(self) -> Heads | None:
        return Heads.read(self.text(layout.HEADS))

    @property
    def rank_as_head(self) -> tuple[bool, ...]:
        """A run talks to the best of several: one that has the cluster's files, and leads."""
        has = (path in self.files for path in (layout.LOCK, layout.STORE_PEM, layout.LEADING))
        return (self.record is not None and self.record.role == "head", *has)

    @property
    def has_store(self) -> bool:
        return self.has_ours(f"{layout.UNITS}/{layout.HEAD_SERVICE}")

    @cached_property
    def underway(self) -> Underway | None:
        return Underway.read(self.text(layout.UNDERWAY))

    @property
    def from_a_later_release(self) -> list[str]:
        """The lock has its own formats, and its own refusal."""
        texts = {path: file.text for path, file in self.files.items() if path != layout.LOCK}
        return [path for path, text in texts.items() if stored.is_from_a_later_release(text)]
