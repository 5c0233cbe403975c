"""What a head has of the gateway, and whether it could hold the floating address."""

from __future__ import annotations

import re
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network

from rayfleet._host.frozen import frozen
from rayfleet._host.gateway import asking, loading
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.gateway import Gateway
from rayfleet._host.wire.messages import Call

_ARP, _ETHERNET = 0x0806, 1
_PROBES, _PROBE_SECONDS = 3, 0.3


@frozen
class Floating:
    """How the floating address looks from one head."""

    networks: Sequence[str]
    """Those that the head is directly on."""
    interface: str | None = None
    """That of the one with the address in it."""
    taken_by: str | None = None
    """The hardware address of another machine that answers for it."""
    failure: str | None = None
    """Why that could not be tried."""


@frozen
class GatewayOnHost:
    listed: Gateway | None
    chain: Sequence[str]
    """Its certificates in PEM, its own first."""
    is_loaded: bool
    floating: Floating | None


@frozen
class FindGateway(Call[GatewayOnHost]):
    floating: str | None = None

    def run(self) -> GatewayOnHost:
        own = asking.listed()
        pattern = r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----\n"
        chain = re.findall(pattern, disk.read_text(layout.GATEWAY_PEM) or "", re.DOTALL)
        is_new = own is None or own.floating != self.floating
        floating = _look_at(IPv4Address(self.floating), is_new) if self.floating else None
        return GatewayOnHost(own, chain, loading.is_loaded(), floating)


def _look_at(address: IPv4Address, is_new: bool) -> Floating:
    attached = _attached_networks()
    networks = sorted(map(str, attached))
    fitting = [network for network in attached if network[0] < address < network[-1]]
    if not fitting:
        return Floating(networks)
    interface = attached[max(fitting, key=lambda network: network.prefixlen)]
    try:
        return Floating(networks, interface, who_has(address, interface) if is_new else None)
    except OSError as error:
        return Floating(networks, interface, failure=str(error))


def _attached_networks() -> dict[IPv4Network, str]:
    """Those that need no router, each with its interface."""
    attached = {}
    for line in (disk.read_text("/proc/net/route") or "").splitlines()[1:]:
        fields = line.split()
        start, router, mask = (
            IPv4Address(struct.pack("=I", int(fields[n], 16))) for n in (1, 2, 7)
        )
        if router.is_unspecified and not mask.is_unspecified:
            attached[IPv4Network(f"{start}/{mask}")] = fields[0]
    return attached


def who_has(address: IPv4Address, interface: str) -> str | None:
    """The hardware address that answers an ARP probe (RFC 5227), which no firewall hides."""
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as link:
        link.bind((interface, _ARP))
        kind, own = link.getsockname()[3:]
        if kind != _ETHERNET:
            raise OSError(f"{interface} is not an Ethernet interface")
        probe = struct.pack("!HHBBH6s10x4s", _ETHERNET, 0x0800, 6, 4, 1, own, address.packed)
        for _ in range(_PROBES):
            link.sendto(probe, (interface, _ARP, 0, 0, b"\xff" * 6))
            deadline = time.monotonic() + _PROBE_SECONDS
            with suppress(socket.timeout):
                while (left := deadline - time.monotonic()) > 0:
                    link.settimeout(left)
                    if (packet := link.recv(128))[14:18] == address.packed:
                        return packet[8:14].hex(":")
    return None
