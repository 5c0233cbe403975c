"""What several heads take: a store and a head service each, and a forwarder on every host."""

from collections.abc import Iterator
from typing import Self

from rayfleet import _digest
from rayfleet._change import templates
from rayfleet._change.context import Context
from rayfleet._change.entries import differing, removals
from rayfleet._change.phases import Change, Disruption, Stage
from rayfleet._declare.network import FORWARDER_PORTS, STORE_PORTS
from rayfleet._features.credentials.deploying import Credentials
from rayfleet._features.failover import files
from rayfleet._features.failover.certificate import new_certificate
from rayfleet._features.failover.founding import Foundation
from rayfleet._findings import Code, Finding, some_of
from rayfleet._host.credentials.actions import PutFile, ShareFile
from rayfleet._host.failover.actions import InstallValkey, RejoinStore, SealValkey
from rayfleet._host.frozen import frozen
from rayfleet._host.system.services import Disable, Enable
from rayfleet._host.system.writing import Write
from rayfleet._host.wire import layout
from rayfleet._host.wire.entry import Entry, secret
from rayfleet._host.wire.heads import Heads, HeadsSeen
from rayfleet._host.wire.messages import Action, Delivery
from rayfleet._observe.host import Host
from rayfleet._observe.placement import Placement
from rayfleet._packages import valkey

_SHARED_PORTS = ("gcs", *FORWARDER_PORTS, *STORE_PORTS)
_SERVICES = (*layout.STORE_SERVICES, layout.WATCH_SERVICE, layout.HEAD_SERVICE)
FORWARDER_FILES = (layout.unit(layout.FORWARDER_SERVICE), layout.HEADS)
HEAD_UNIT_FILES = tuple(map(layout.unit, layout.HEAD_UNITS))
HEAD_DATA = (layout.STORE, layout.HEAD_TEMP, layout.STORE_PEM)


@frozen
class Failover:
    context: Context
    old: Heads | None
    new: Heads | None
    """None with one head."""
    credential: str | None
    """The checksum of the store's certificate, or None if a new one is to be made."""
    foundation: Foundation | None
    """None unless this run founds the store."""

    @classmethod
    def of(cls, context: Context) -> Self:
        old = context.newest(layout.HEADS).facts(HeadsSeen).listed
        credential = context.head.checksum(layout.STORE_PEM)
        retired = context.once(Credentials.of).replaces
        new = _heads(context, old) if context.fleet.settings.failover else None
        foundation = Foundation.needed(context, new) if new else None
        return cls(context, old, new, None if credential in retired else credential, foundation)

    def differences(self) -> Iterator[str]:
        """The changes that no head can make alone."""
        if self.old and self.new:
            moved = (n for n in _SHARED_PORTS if self.old.ports[n] != self.new.ports[n])
            yield from (f"ray_ports[{name}] changed" for name in moved)
            in_use = (h.checksum(layout.STORE_PEM) for h in self._members if _runs_store(h))
            if set(in_use) - {self.credential, None}:
                yield "a new certificate for the store"

    def check(self) -> Iterator[Finding]:
        context, fleet = self.context, self.context.fleet
        seen = context.head.facts(HeadsSeen)
        for name in seen.beacons.keys() - fleet.members:
            message = "is no longer in the inventory, but still runs as a head"
            hint = "List it in ray_worker and run site. Then remove_workers can take it out."
            if seen.listed and _has_left(seen.listed.addresses[name], context):
                yield Finding(Code.NODE_UNEXPECTED, name, message, hint)
        if not self.new:
            return
        if self.foundation:
            yield from self.foundation.check()
        if len(self.new.addresses) < fleet.majority:
            yield Finding(
                Code.HEAD_NOT_READY,
                fleet.head,
                f"a leader needs {fleet.majority} heads, and the run has {len(self.new.addresses)}",
                "Deploy the heads together: with no --limit, and no `serial` on their play.",
            )
        is_new = self.old and set(self.old.addresses.values()) != set(self.new.addresses.values())
        if is_new and (absent := context.request.left_out):
            message = f"all hosts must learn of new heads, and this leaves out {some_of([*absent])}"
            yield Finding(Code.WHOLE_CLUSTER_NEEDED, None, message, "Run without --limit.")

    def credential_changes(self) -> Iterator[Change]:
        head, path = self.context.fleet.head, layout.STORE_PEM
        if not self.new:
            return
        if not self.credential:
            write = Write([secret(path, new_certificate())])
            yield Change(head, "make a certificate for the store", [write], Stage.ISSUE)
        for host in self.context.keepers:
            has_it = self.credential and host.checksum(path) == self.credential
            if host.name != head and not has_it:
                yield Change(head, "", [ShareFile(path)], Stage.ISSUE)
                yield Change(host.name, "", [PutFile(path, head)], Stage.ADMIT)

    def changes(self, placed: Placement, env: str) -> Iterator[Change]:
        yield from self._forwarder(placed) if self.new else _no_forwarder(placed.host)
        if self.new and placed.node.is_head:
            yield from self._head(placed, self.new, env)
        else:
            yield from _no_head(placed)

    def _forwarder(self, placed: Placement) -> Iterator[Change]:
        assert self.new
        host, service = placed.host, layout.FORWARDER_SERVICE
        entries = [
            Entry(layout.HEADS, content=self.new.to_json()),
            Entry(
                layout.unit(service), content=templates.render(service, settings=placed.settings)
            ),
        ]
        if changed := differing(entries, host):
            reason = f"follow the leader among {', '.join(self.new.addresses)}"
            yield Change(host.name, reason, [Write(changed)])
        if not host.unit(service).enabled:
            yield Change(host.name, "", [Enable([service])])
        if host.unit().active and host.unit(service).stopped and self.old:
            yield Change(host.name, "start the forwarder", [Enable([service], "start")])

    def _head(self, placed: Placement, heads: Heads, env: str) -> Iterator[Change]:
        host, name = placed.host, placed.name
        if not host.has_ours(layout.valkey(heads.valkey)):
            reason = f"install Valkey {heads.valkey}"
            yield Change(name, reason, [self._install(host, heads.valkey)], Stage.PREPARE)
        if changed := differing(files.head_entries(placed, env), host):
            is_one = host.has_ours(layout.unit(layout.HEAD_SERVICE))
            reason = "update the head's units" if is_one else "make it one of the heads"
            yield Change(name, reason, [Write(changed)])
        for folder in host.facts(HeadsSeen).unsealed:
            reason = "keep Valkey from reading settings in a temporary folder"
            yield Change(name, reason, [SealValkey(folder)], Stage.PREPARE)
        joining = self._joining(placed, heads)
        if joining:
            yield joining
        units = [host.unit(service) for service in _SERVICES]
        if not all(unit.enabled for unit in units):
            yield Change(name, "", [Enable(_SERVICES)])
        # A node that starts brings them along.
        if (joining or any(unit.stopped for unit in units)) and host.unit().active and self.old:
            yield Change(name, "start the head's services", [Enable(_SERVICES, "start")])
        watch, head = host.unit(layout.WATCH_SERVICE), host.unit(layout.HEAD_SERVICE)
        if watch.active and watch.revision != files.watch_revision(placed):
            restart = Enable([layout.WATCH_SERVICE], "restart")  # which disturbs nothing
            yield Change(name, "renew the watch over the store", [restart])
        if head.active and head.revision != files.revision(placed, env):
            yield Change(name, "the head's settings changed", disruption=Disruption.HEAD)

    def _joining(self, placed: Placement, heads: Heads) -> Change | None:
        """What a head needs before its store starts. A new one finds the others by itself."""
        host, name, old = placed.host, placed.name, self.old
        if self.foundation:
            return self.foundation.change(name)
        if not old or not host.has_ours(layout.unit(layout.HEAD_SERVICE)):
            return None
        has_moved = host.record is not None and host.record.address != placed.address
        if has_moved or placed.address in old.former or old.ports["store"] != heads.ports["store"]:
            return Change(name, "join the store afresh", [RejoinStore()])
        return None

    def _install(self, host: Host, version: str) -> Action:
        if not self.context.request.outbox:
            return Action()
        path = self.context.supply.valkey(version, host.hardware.machine)
        return InstallValkey(Delivery(str(path), {path.name: _digest.of_file(path)}), version)

    @property
    def _members(self) -> list[Host]:
        hosts = self.context.hosts
        return [hosts[name] for name in self.context.fleet.heads if name in hosts]


def _heads(context: Context, old: Heads | None) -> Heads:
    fleet, settings = context.fleet, context.fleet.settings
    known = dict(old.addresses if old else {})
    known |= {name: placed.address for name, placed in context.placements.items()}
    ports = context.head_to_be.ports or (old.ports if old else {})
    addresses = {name: known[name] for name in sorted(fleet.heads) if name in known}
    earlier = {*old.addresses.values(), *old.former} if old else set()
    return Heads(
        addresses,
        fleet.majority,
        {name: ports[name] for name in (*_SHARED_PORTS, "dashboard") if name in ports},
        settings.dashboard_address if settings.has_dashboard else None,
        old.valkey if old else valkey.VERSION,
        sorted(earlier - set(addresses.values())),
    )


def _has_left(address: str, context: Context) -> bool:
    """Whether no host of the run has this address. One that has it was only renamed."""
    return all(placed.address != address for placed in context.placements.values())


def _runs_store(host: Host) -> bool:
    return host.unit(layout.STORE_SERVICES[0]).active


def _no_forwarder(host: Host) -> Iterator[Change]:
    if gone := removals(FORWARDER_FILES, host):
        actions = [Disable([layout.FORWARDER_SERVICE]), Write(gone)]
        yield Change(host.name, "remove the forwarder", actions)


def _no_head(placed: Placement) -> Iterator[Change]:
    host = placed.host
    if settings := removals(HEAD_UNIT_FILES, host):
        actions = [Disable(layout.HEAD_UNITS), Write(settings)]
        disruption = Disruption.HEAD if _runs_store(host) else Disruption.NONE
        yield Change(
            host.name, "it is no longer one of several heads", actions, disruption=disruption
        )
    stores = [path for path in host.files if path.startswith(f"{layout.VALKEYS}/")]
    is_demoted = not placed.node.is_head and host.has_ours(layout.STORE_PEM)
    kept = [layout.AUTHORITY, layout.LOCK, layout.PEERS] if is_demoted else []
    if data := removals((*kept, *stores, *HEAD_DATA), host):
        yield Change(host.name, "remove the store", [Write(data)], Stage.TIDY)
