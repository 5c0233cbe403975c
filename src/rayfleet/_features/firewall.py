"""Our own nftables table, which admits the cluster's hosts to Ray's ports.

With the gateway and no `ray_firewall`, it closes Serve's ports alone.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from ipaddress import IPv4Address, IPv4Network, collapse_addresses
from typing import Self

from rayfleet import _digest
from rayfleet._change import templates
from rayfleet._change.context import Context
from rayfleet._change.entries import differing, removals
from rayfleet._change.feature import Feature
from rayfleet._change.phases import Change, Stage
from rayfleet._declare.network import SERVE_PORTS, listening_ports, port_ranges, single_ports
from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._findings import Code, Finding
from rayfleet._host.firewall import FindNftables, Nftables
from rayfleet._host.frozen import frozen
from rayfleet._host.system.services import Disable, Enable
from rayfleet._host.system.writing import Write
from rayfleet._host.wire import layout, records
from rayfleet._host.wire.entry import Entry
from rayfleet._host.wire.messages import Call
from rayfleet._observe.host import Host
from rayfleet._observe.placement import Placement

_ON_EVERY_HOST = (layout.FIREWALL_DROPIN, layout.RULES, layout.FIREWALL_UNIT)


class FirewallFeature(Feature):
    paths = (layout.PEERS, *_ON_EVERY_HOST)

    def questions(self, node: NodeSpec, settings: Settings) -> Iterator[Call[object]]:
        if _has_rules(settings):
            yield FindNftables()

    def needed_paths(self, node: NodeSpec, host: Host, settings: Settings) -> Sequence[str]:
        if not _has_rules(settings):
            return ()
        return self.paths if node.is_head else _ON_EVERY_HOST

    def preflight(self, context: Context) -> Iterator[Finding]:
        if _has_rules(context.fleet.settings):
            reaches_all = not context.request.left_out and not context.request.as_role
            for placed in context.placements.values():
                yield from context.once(Firewall.of).check(placed, reaches_all=reaches_all)
            yield from context.once(Firewall.of).check_strangers(context)

    def host_changes(self, placed: Placement, context: Context) -> Iterator[Change]:
        if _has_rules(placed.settings):
            yield from context.once(Firewall.of).changes(placed)
        elif gone := removals(self.paths, placed.host):
            actions = [Disable([layout.FIREWALL_SERVICE]), Write(gone)]
            # The proxies that a gateway called go back to loopback with the apps.
            had_gateway = context.head.has_ours(layout.GATEWAY)
            stage = Stage.TIDY if had_gateway else Stage.ADMIT
            yield Change(placed.name, "remove the firewall rules", actions, stage)


def _has_rules(settings: Settings) -> bool:
    return settings.firewall or settings.closes_proxies


@frozen
class Firewall:
    """The rules as this run has them."""

    settings: Settings
    known: Mapping[str, str]
    """The addresses that the head noted on the last run, by host."""
    peers: Mapping[str, str]
    """The same as of this run. A host that is out of reach keeps its place."""

    @classmethod
    def of(cls, context: Context) -> Self:
        fleet = context.fleet
        noted = records.from_json(context.newest(layout.PEERS).text(layout.PEERS))
        # With no format, the file is the map itself. A host's name may be "format" too.
        known = noted["peers"] if isinstance(noted.get("peers"), dict) else noted
        placed = {name: placement.address for name, placement in context.placements.items()}
        merged = {**known, fleet.head: context.head_to_be.address, **placed}
        peers = {name: merged[name] for name in sorted(fleet.members) if name in merged}
        return cls(fleet.settings, known, peers)

    def _listed(self, address: str) -> bool:
        return any(IPv4Address(address) in network for network in self.settings.firewall_allow)

    @cached_property
    def _admitted(self) -> str:
        hosts = sorted(IPv4Address(ip) for ip in self.peers.values() if not self._listed(ip))
        return ", ".join(map(str, [*hosts, *self.settings.firewall_allow]))

    @cached_property
    def _admitted_to_proxies(self) -> str:
        """With the gateway. ray_firewall_allow is no way round it."""
        networks = [*map(IPv4Network, self.peers.values()), *self.settings.serve_allow]
        return ", ".join(map(str, collapse_addresses(networks)))

    def check(self, placed: Placement, *, reaches_all: bool) -> Iterator[Finding]:
        found, ports = placed.host.facts(Nftables), placed.node.ports
        if not found.program:
            variable = "ray_firewall" if self.settings.firewall else "ray_gateway"
            message = f"has no nft program, which {variable} needs"
            yield Finding(Code.NO_NFTABLES, placed.name, message, "Install nftables there.")
        if not self.settings.firewall:
            return
        for port in found.ssh_ports:
            in_range = any(low <= port <= high for low, high in port_ranges(ports).values())
            if in_range or port in single_ports(ports).values():
                message = f"SSH listens on {port}, which the firewall would close as Ray's"
                hint = "Move Ray's ports out of its way with ray_ports."
                yield Finding(Code.PORT_IN_USE, placed.name, message, hint)
        admitted = self.known.get(placed.name) == placed.address or self._listed(placed.address)
        if not (reaches_all or admitted or placed.node.is_sole_head):
            yield Finding(
                Code.WHOLE_CLUSTER_NEEDED,
                placed.name,
                f"the other hosts' firewalls do not admit {placed.address} yet",
                "Run site on all hosts, or list its network in ray_firewall_allow.",
            )

    def check_strangers(self, context: Context) -> Iterator[Finding]:
        """Warns of the live nodes that new rules would shut out, as the inventory lacks them."""
        is_new = any(layout.RULES not in p.host.files for p in context.placements.values())
        cluster = context.work() if is_new or self.known != self.peers else None
        admitted, members = set(self.peers.values()), set(context.fleet.members)
        for node in cluster.nodes if cluster else ():
            is_admitted = node.address in admitted or self._listed(node.address)
            if node.alive and node.name not in members and not is_admitted:
                yield Finding(
                    Code.NODE_UNEXPECTED,
                    node.name,
                    f"the node at {node.address} is alive and not in the inventory, so the new "
                    "firewall rules will shut it out and end its work",
                    "If it is to stay, pull or list it. If not, run remove_workers first.",
                    "warning",
                )

    def changes(self, placed: Placement) -> Iterator[Change]:
        host, service = placed.host, layout.FIREWALL_SERVICE
        found, ports = host.facts(Nftables), placed.node.ports
        serve_ports = tuple(ports[name] for name in SERVE_PORTS if name in ports)
        of_ray = tuple(text for name, text in listening_ports(ports).items() if name != "gateway")
        revision, rules = _rules(
            admitted=self._admitted,
            ports=of_ray if self.settings.firewall else serve_ports,
            serve_ports=serve_ports,
            admitted_to_proxies=self._admitted_to_proxies if self.settings.closes_proxies else None,
            serve_allow=", ".join(map(str, self.settings.serve_allow)),
        )
        entries = [
            rules,
            Entry(layout.FIREWALL_UNIT, content=templates.render(service, nft=found.program)),
            Entry(
                layout.FIREWALL_DROPIN,
                content=templates.render("ray-firewall.conf", nft=found.program),
            ),
        ]
        if placed.node.is_head:
            entries.append(Entry(layout.PEERS, content=records.to_json(peers=self.peers)))
        changed, unit = differing(entries, host), host.unit(service)
        in_force = unit.active and unit.enabled and revision in (found.table or "")
        if changed or not in_force:
            actions = [Write(changed), Enable([service], "reload-or-restart")]
            yield Change(host.name, "load the firewall rules", actions, Stage.ADMIT)


@cache
def _rules(**values: Hashable) -> tuple[str, Entry]:
    """The rules' revision and file. They list every host, so like hosts share one copy."""
    revision = _digest.short(templates.render("firewall.nft", **values, revision=""))
    text = templates.render("firewall.nft", **values, revision=revision)
    return revision, Entry(layout.RULES, content=text)
