"""Our own nftables table, which admits the cluster's hosts to Ray's ports."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Address
from typing import Literal, Self

from rayfleet import _digest
from rayfleet._declare.network import listening_ports, single_ports
from rayfleet._declare.spec import Fleet, Settings
from rayfleet._findings import Code, Finding
from rayfleet._plan import layout, templates
from rayfleet._plan.entries import Entry, differing
from rayfleet._plan.observed import Host
from rayfleet._plan.placement import Placement

_UNIT = f"{layout.UNITS}/{layout.FIREWALL_SERVICE}"


@dataclass(frozen=True)
class FirewallPlan:
    action: Literal["load", "remove"]
    entries: list[Entry]


@dataclass(frozen=True)
class Firewall:
    settings: Settings
    known: Mapping[str, str]
    """The addresses that the head noted on the last run, by host."""
    peers: Mapping[str, str]
    """The same as of this run. A host that is out of reach keeps its place."""

    @classmethod
    def of(cls, fleet: Fleet, head: Host, addresses: Mapping[str, str]) -> Self:
        known = {}
        with suppress(ValueError):
            known = json.loads(head.text(layout.PEERS) or "{}")
        merged = {**known, **addresses}
        peers = {name: merged[name] for name in sorted(fleet.members) if name in merged}
        return cls(fleet.settings, known, peers)

    def _listed(self, address: str) -> bool:
        return any(IPv4Address(address) in network for network in self.settings.firewall_allow)

    @cached_property
    def _admitted(self) -> str:
        hosts = sorted(IPv4Address(ip) for ip in self.peers.values() if not self._listed(ip))
        return ", ".join(map(str, [*hosts, *self.settings.firewall_allow]))

    def check(self, placements: Collection[Placement], *, reaches_all: bool) -> Iterator[Finding]:
        for placed in placements if self.settings.firewall else ():
            found, ports = placed.host.firewall or {}, placed.node.ports
            if not found.get("nft"):
                message = "has no nft program, which ray_firewall needs"
                yield Finding(Code.NO_NFTABLES, placed.name, message, "Install nftables there.")
            for port in found.get("ssh_ports", ()):
                in_range = ports["worker_min"] <= port <= ports["worker_max"]
                if in_range or port in single_ports(ports).values():
                    message = f"SSH listens on {port}, which the firewall would close as Ray's"
                    hint = "Move Ray's ports out of its way with ray_ports."
                    yield Finding(Code.PORT_IN_USE, placed.name, message, hint)
            admitted = self.known.get(placed.name) == placed.address or self._listed(placed.address)
            if not (reaches_all or admitted or placed.node.is_head):
                yield Finding(
                    Code.WHOLE_CLUSTER_NEEDED,
                    placed.name,
                    f"the other hosts' firewalls do not admit {placed.address} yet",
                    "Run site on all hosts, or list its network in ray_firewall_allow.",
                )

    def plan(self, placed: Placement) -> FirewallPlan | None:
        host = placed.host
        if not self.settings.firewall:
            absent = [Entry(path, "absent") for path in (layout.RULES, layout.PEERS, _UNIT)]
            return FirewallPlan("remove", absent) if _UNIT in host.files else None
        found = host.firewall or {}
        ports = list(listening_ports(placed.node.ports).values())
        revision = _digest.short(self._admitted, ports)
        rules = templates.render(
            "firewall.nft", admitted=self._admitted, ports=ports, revision=revision
        )
        entries = [
            Entry(layout.RULES, content=rules),
            Entry(_UNIT, content=templates.render(layout.FIREWALL_SERVICE, nft=found.get("nft"))),
        ]
        if placed.node.is_head:
            entries.append(Entry(layout.PEERS, content=json.dumps(self.peers, indent=2) + "\n"))
        changed, unit = differing(entries, host), host.unit(layout.FIREWALL_SERVICE)
        in_force = unit.active and unit.enabled and revision in (found.get("table") or "")
        return FirewallPlan("load", changed) if changed or not in_force else None
