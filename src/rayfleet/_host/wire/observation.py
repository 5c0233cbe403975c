"""What a host is found to be, whichever features it has."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping, Sequence

from rayfleet._host.frozen import frozen
from rayfleet._host.wire.records import Record


@frozen
class File:
    mode: int
    owner: str | None
    group: str | None
    link: str | None = None
    checksum: str | None = None
    text: str | None = None
    ours: bool = True
    modified: float = 0


@frozen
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


@frozen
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


@frozen
class Network:
    addresses: Sequence[Sequence[str]]
    """Pairs of an interface and an address."""
    resolved: Sequence[str]
    ssh_arrival: str | None
    route_source: str | None


@frozen
class Interpreter:
    path: str
    version: str


@frozen
class Listener:
    port: int
    process: str | None = None
    """None if no process could be found, as for a port that is being closed."""
    ours: bool = False


@frozen
class Observation:
    machine: str
    """The same under every name that the host is reached by."""
    has_systemd: bool
    hardware: Hardware
    python: Interpreter | None
    network: Network
    listeners: Sequence[Listener]
    files: Mapping[str, File]
    claimed: Sequence[str]
    """The paths that are listed as ours, whether they exist or not."""
    free: Mapping[str, int]
    units: Mapping[str, Unit]
    answers: Sequence[object]
    """To the features' questions."""


@frozen
class Knock:
    """One try of a TCP port."""

    address: str
    port: int
    answer: str
    """`open`, `closed` (refused) or `silent`."""


@frozen
class Examination:
    """What may explain why a host has no node."""

    record: Record | None
    service: Unit | None
    journal: Sequence[str]
    token: str | None
    """Its checksum."""
    ray_version: str | None
    free: int
    listening: Sequence[int] = ()
    knocks: Sequence[Knock] = ()
    firewall_manager: str | None = None
