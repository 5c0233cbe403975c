"""What the distribution has on a host: packages, Pythons, firewalls, sshd, and a wish to reboot."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import host, network

_PYTHONS = [f"3.{minor}" for minor in range(10, 16)]


def has(program: str) -> bool:
    return shutil.which(program, path=host.ADMIN_PATH) is not None


def ask(program: str, *arguments: str) -> tuple[str | None, str | None]:
    """What it printed, or else how it failed. Neither if the host has no such program."""
    if not has(program):
        return None, None
    try:
        return host.run(program, *arguments, timeout=30), None
    except host.HostError as error:
        return None, str(error)


def unproven_packages(names: Sequence[str]) -> list[str]:
    """Those that are not known to be installed, under that name or by one that provides it."""
    if names and Path("/etc/debian_version").exists():
        listed = ask("dpkg-query", "-Wf", "${db:Status-Status} ${Package}, ${Provides}\n")[0] or ""
        rows = re.findall(r"^installed (.*)", listed, re.MULTILINE)
        present = {entry.split()[0] for row in rows for entry in row.split(",") if entry.strip()}
        return [name for name in names if name.partition(":")[0] not in present]
    return [name for name in names if ask("rpm", "-q", "--whatprovides", name)[0] is None]


def pythons() -> list[str]:
    """The minor versions that have a command of their own."""
    return [version for version in _PYTHONS if shutil.which(f"python{version}")]


def firewall() -> dict[str, Any]:
    return {
        "nft": shutil.which("nft", path=host.ADMIN_PATH),
        "table": ask("nft", "list", "table", "inet", "rayfleet")[0],
        "ssh_ports": _ssh_ports(),
    }


def _ssh_ports() -> list[int]:
    """By sshd's settings, by the socket that may listen in its place, and by this very session."""
    sockets = ask("systemctl", "show", "--property=Listen", "ssh.socket", "sshd.socket")[0]
    pattern = r"^(?:port |(?:listenaddress |Listen=)(?:\S*:)?)(\d+)(?: |$)"
    ports = re.findall(pattern, f"{ask('sshd', '-T')[0]}\n{sockets}", re.MULTILINE)
    return sorted({*map(int, [*ports, *network.ssh_session()[3:4]])})


def firewall_manager() -> str | None:
    """The one that is active, if any."""
    if (ask("ufw", "status")[0] or "").startswith("Status: active"):
        return "ufw"
    return "firewalld" if ask("systemctl", "is-active", "firewalld.service")[0] else None


def wants_reboot() -> bool | None:
    """None where the system has no way that we know of to say so."""
    if Path("/run/reboot-required").exists():
        return True
    for asking in (("needs-restarting", "-r"), ("zypper", "needs-rebooting")):
        if has(asking[0]):
            return ask(*asking)[1] is not None
    return False if Path("/etc/debian_version").exists() else None
