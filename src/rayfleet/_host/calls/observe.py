"""Returns all that a plan needs to know of a host. Changes nothing and returns no secret."""

from __future__ import annotations

import os
import platform
import re
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, network, programs, services
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call
from rayfleet._host.wire.observation import File, Hardware, Interpreter, Network, Observation

_STORES = (layout.ENVS, layout.WHEELS, layout.PYTHONS)
_FROM_A_BACKUP = (layout.LOCK, layout.TOKEN)


@frozen
class Observe(Call[Observation]):
    watched: Sequence[str] = ()
    """The paths to look at. They may be patterns, such as `/etc/ray/*`."""
    questions: Sequence[Call[object]] = ()
    """Those of the features."""
    folders: Sequence[str] = ()
    """Further paths, whose free space is measured too."""
    python: str | None = None
    head_address: str | None = None
    own_name: str | None = None
    """The name that SSH reaches the host by, to be resolved there."""
    ports: Sequence[int] = ()
    wants_gpu_slices: bool = False

    def run(self) -> Observation:
        ledger = Ledger.load()
        listening = {
            layout.SERVICE,
            layout.GATEWAY_SERVICE,
            layout.FILES_SERVICE,
            *services.daemons(ledger),
        }
        return Observation(
            # Containers may share a boot, but not a network as well.
            machine=f"{services.boot_id()}/{Path('/proc/self/ns/net').stat().st_ino}",
            has_systemd=services.has_systemd(),
            hardware=_hardware(self.wants_gpu_slices),
            python=_interpreter(self.python) if self.python else None,
            network=self._network(),
            listeners=network.listeners(self.ports, listening),
            files=self.files(ledger),
            claimed=claimed(ledger),
            free={path: disk.free_bytes(path) for path in (layout.OPT, *self.folders)},
            units=services.states(*{layout.SERVICE, *services.ours(ledger)}),
            answers=[question.run() for question in self.questions],
        )

    def files(self, ledger: Ledger) -> dict[str, File]:
        paths = [*self.folders, *_expanded(self.watched)]
        return {path: describe(path, ledger) for path in paths if disk.exists(path)}

    def _network(self) -> Network:
        head = self.head_address
        return Network(
            addresses=network.addresses(),
            resolved=network.resolve(self.own_name) if self.own_name else [],
            ssh_arrival=next(iter(network.ssh_session()[2:]), None),
            route_source=network.source_towards(head) if head else network.default_source(),
        )


def claimed(ledger: Ledger) -> list[str]:
    return sorted(path for path in ledger.made if not path.startswith(_STORES))


def describe(path: str, ledger: Ledger) -> File:
    """What is at a path. Others' files are not read, since they may be large or hold secrets."""
    found = disk.at(path)
    info = found.stat() if found.exists() else found.lstat()
    ours = ledger.owns(path) or path in ledger.folders
    is_read = ours or path in _FROM_A_BACKUP
    return File(
        stat.S_IMODE(info.st_mode),
        *disk.owners(path),
        link=str(found.readlink()) if found.is_symlink() else None,
        checksum=disk.checksum(path) if is_read else None,
        text=disk.read_text(path) if is_read and _is_shown(path) else None,
        ours=ours,
        modified=info.st_mtime,
    )


def _is_shown(path: str) -> bool:
    return path in layout.SHOWN or path.startswith(f"{layout.UNITS}/")


def _expanded(watched: Iterable[str]) -> list[str]:
    return [path for one in watched for path in (disk.matching(one) if "*" in one else [one])]


def _interpreter(command: str) -> Interpreter | None:
    if path := shutil.which(command):
        with suppress(programs.HostError):
            if version := re.search(r"\d+\.\d+\.\d+", programs.run(path, "-I", "--version")):
                return Interpreter(os.path.realpath(path), version[0])
    return None


def _hardware(wants_gpu_slices: bool) -> Hardware:
    shm = Path("/dev/shm")
    cards, failure = programs.ask("nvidia-smi", "--query-gpu=index,name", "--format=csv,noheader")
    return Hardware(
        machine=platform.machine(),
        libc=os.confstr("CS_GNU_LIBC_VERSION") if platform.libc_ver()[0] == "glibc" else None,
        cpus=os.cpu_count() or 1,
        memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        shm=shutil.disk_usage(shm).total if shm.exists() else 0,
        nvidia_smi=cards,
        nvidia_smi_failure=failure,
        nvidia_smi_list=programs.ask("nvidia-smi", "-L")[0] if wants_gpu_slices else None,
    )
