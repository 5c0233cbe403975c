"""The host's firewalls: our table, and those of others."""

from __future__ import annotations

import re
import socket
from collections.abc import Sequence
from contextlib import suppress

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, network, programs
from rayfleet._host.system.programs import ask
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call


@frozen
class Nftables:
    program: str | None
    table: str | None = None
    """Ours, as it is loaded."""
    ssh_ports: Sequence[int] = ()


@frozen
class FindNftables(Call[Nftables]):
    def run(self) -> Nftables:
        table = ask("nft", "list", "table", "inet", "rayfleet")[0]
        return Nftables(programs.find("nft"), table, _ssh_ports())


def is_open() -> bool:
    """Whether our rules should be loaded and are not. Any user can tell."""
    if disk.exists(layout.FIREWALL_DROPIN):
        with suppress(PermissionError), socket.socket(type=socket.SOCK_DGRAM) as canary:
            canary.sendto(b"", layout.CANARY)
            return True
    return False


def _ssh_ports() -> list[int]:
    """Where SSH listens: by sshd's settings, by a socket in its place, and by this session."""
    sockets = ask("systemctl", "show", "--property=Listen", "ssh.socket", "sshd.socket")[0]
    pattern = r"^(?:port |(?:listenaddress |Listen=)(?:\S*:)?)(\d+)(?: |$)"
    ports = re.findall(pattern, f"{ask('sshd', '-T')[0]}\n{sockets}", re.MULTILINE)
    return sorted({*map(int, [*ports, *network.ssh_session()[3:4]])})


def active_manager() -> str | None:
    """The name of another firewall that is active, if one is."""
    if (ask("ufw", "status")[0] or "").startswith("Status: active"):
        return "ufw"
    return "firewalld" if ask("systemctl", "is-active", "firewalld.service")[0] else None
