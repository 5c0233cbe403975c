"""What the distribution has on a host: its packages, and a wish to reboot."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, programs
from rayfleet._host.system.programs import ask
from rayfleet._host.wire.messages import Action, Call

_CONTAINER = "/run/systemd/container"  # which has no kernel of its own
# These make /run/reboot-required for a new kernel.
_KERNEL_HOOKS = tuple(
    f"/etc/kernel/postinst.d/{package}" for package in ("unattended-upgrades", "update-notifier")
)


@frozen
class MissingPackages:
    names: Sequence[str] = ()


@frozen
class FindMissingPackages(Call[MissingPackages]):
    names: Sequence[str]

    def run(self) -> MissingPackages:
        return MissingPackages(_unproven_packages(self.names))


@frozen
class InstallSystemPackages(Action):
    """Installs packages. Ansible's own `package` does that, ahead of the other actions."""

    names: Sequence[str]


@frozen
class RebootWish:
    wants_one: bool | None
    """None where the system has no way that we know of to say so."""


@frozen
class FindRebootWish(Call[RebootWish]):
    def run(self) -> RebootWish:
        return RebootWish(_wants_reboot())


def _unproven_packages(names: Sequence[str]) -> list[str]:
    """The packages that are not known to be installed, or provided by one that is."""
    if names and disk.exists("/etc/debian_version"):
        listed = ask("dpkg-query", "-Wf", "${db:Status-Status} ${Package}, ${Provides}\n")[0] or ""
        rows = re.findall(r"^installed (.*)", listed, re.MULTILINE)
        present = {entry.split()[0] for row in rows for entry in row.split(",") if entry.strip()}
        return [name for name in names if name.partition(":")[0] not in present]
    return [name for name in names if ask("rpm", "-q", "--whatprovides", name)[0] is None]


def _wants_reboot() -> bool | None:
    if disk.exists("/run/reboot-required"):
        return True
    for asking in (("needs-restarting", "-r"), ("zypper", "needs-rebooting")):
        if programs.find(asking[0]):
            return ask(*asking)[1] is not None
    return _kernel_wants_reboot() if disk.exists("/etc/debian_version") else None


def _kernel_wants_reboot() -> bool | None:
    """Whether a kernel has been installed since the boot. Plain Debian notes that nowhere."""
    kernels = disk.matching("/boot/vmlinu[xz]-*")
    if any(disk.at(kernel).lstat().st_ctime > _booted() for kernel in kernels):
        return True
    runs_one = any(kernel.partition("-")[2] == os.uname().release for kernel in kernels)
    if runs_one or any(map(disk.exists, (_CONTAINER, *_KERNEL_HOOKS))):
        return False
    return None


def _booted() -> float:
    """When systemd started. In a container, that is later than the kernel did."""
    ticks = int(disk.at("/proc/1/stat").read_text().rpartition(")")[2].split()[19])
    uptime = time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.time() - uptime + ticks / os.sysconf("SC_CLK_TCK")
