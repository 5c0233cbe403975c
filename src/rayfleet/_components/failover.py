"""What several heads take: the store and the regent on each, and a forwarder on every host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from rayfleet import _digest
from rayfleet import _layout as layout
from rayfleet._components.context import Context
from rayfleet._declare.network import FORWARDER_PORTS, STORE_PORTS
from rayfleet._findings import Code, Finding, some_of
from rayfleet._packages import valkey
from rayfleet._plan import head_files, templates
from rayfleet._plan.entries import Entry, differing, secret
from rayfleet._plan.observed import Host
from rayfleet._plan.placement import Placement
from rayfleet._plan.stored import Heads
from rayfleet._rollout import actions as do
from rayfleet._rollout.values import Change, Disruption, Stage

_SHARED_PORTS = ("gcs", *FORWARDER_PORTS, *STORE_PORTS)
_SERVICES = (*layout.STORE_SERVICES, layout.HEAD_SERVICE)
_FORWARDER_UNIT = f"{layout.UNITS}/{layout.FORWARDER_SERVICE}"


@dataclass(frozen=True)
class Failover:
    context: Context
    old: Heads | None
    new: Heads | None
    """None with one head."""
    credential: str | None
    """The checksum of the store's certificate, or None if a new one is to be made."""

    @classmethod
    def of(cls, context: Context, retired: Sequence[str]) -> Self:
        old, credential = (
            context.newest(layout.HEADS).heads,
            context.head.checksum(layout.STORE_PEM),
        )
        new = _heads(context, old) if context.fleet.settings.failover else None
        return cls(context, old, new, None if credential in retired else credential)

    def differences(self) -> Iterator[str]:
        """Those that no head can change alone."""
        if self.old and self.new:
            moved = (n for n in _SHARED_PORTS if self.old.ports[n] != self.new.ports[n])
            yield from (f"ray_ports[{name}] changed" for name in moved)
            in_use = (h.checksum(layout.STORE_PEM) for h in self._members if _runs_store(h))
            if set(in_use) - {self.credential, None}:
                yield "a new certificate for the store"

    def check(self) -> Iterator[Finding]:
        context, fleet = self.context, self.context.fleet
        for name in context.head.beacons.keys() - fleet.members:
            message = "is no longer in the inventory, but still runs as a head"
            hint = "List it in ray_worker and run site. Then remove_workers can take it out."
            if context.head.heads and _has_left(context.head.heads.addresses[name], context):
                yield Finding(Code.NODE_UNEXPECTED, name, message, hint)
        if not self.new:
            return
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
        if self.new and not self.credential:
            write = do.Write([secret(path, _new_certificate())])
            yield Change(head, "make a certificate for the store", [write], Stage.ISSUE)
        for host in self.context.keepers if self.new else ():
            if host.name != head and (
                not self.credential or host.checksum(path) != self.credential
            ):
                yield Change(head, "", [do.ShareFile(path)], Stage.ISSUE)
                yield Change(host.name, "", [do.PutFile(head, path)], Stage.ADMIT)

    def changes(self, placed: Placement, env: str) -> Iterator[Change]:
        yield from self._forwarder(placed) if self.new else _no_forwarder(placed.host)
        if self.new and placed.node.is_head:
            yield from self._head(placed, self.new, env)
        else:
            yield from _no_head(placed)

    def _forwarder(self, placed: Placement) -> Iterator[Change]:
        assert self.new
        host, service = placed.host, layout.FORWARDER_SERVICE
        scripts = {f"{layout.LIBEXEC}/{n}": templates.static(n) for n in layout.FAILOVER_FILES}
        entries = [
            *(Entry(path, content=text) for path, text in scripts.items()),
            Entry(layout.HEADS, content=self.new.to_json()),
            Entry(_FORWARDER_UNIT, content=templates.render(service, settings=placed.settings)),
        ]
        if changed := differing(entries, host):
            reason = f"follow the leader among {', '.join(self.new.addresses)}"
            yield Change(host.name, reason, [do.Write(changed)])
        if not host.unit(service).enabled:
            yield Change(host.name, "", [do.Enable([service])])
        if host.unit().active and host.unit(service).stopped and self.old:
            yield Change(host.name, "start the forwarder", [do.Enable([service], "start")])

    def _head(self, placed: Placement, heads: Heads, env: str) -> Iterator[Change]:
        host, name = placed.host, placed.name
        if not host.has_ours(layout.valkey(heads.valkey)):
            reason = f"install Valkey {heads.valkey}"
            yield Change(name, reason, [self._install(host, heads.valkey)], Stage.PREPARE)
        if changed := differing(head_files.head_entries(placed, heads, env), host):
            reason = "update the head's units" if host.has_store else "make it one of the heads"
            yield Change(name, reason, [do.Write(changed)])
        primary, is_founding = self._primary(heads)
        has_moved = host.record is not None and host.record.address != placed.address
        if joins := is_founding or has_moved or not host.primary:
            join = do.JoinStore(placed.address, primary, heads.ports, heads.majority)
            yield Change(name, f"join the store, whose primary is {primary}", [join])
        units = [host.unit(service) for service in _SERVICES]
        if not all(unit.enabled for unit in units):
            yield Change(name, "", [do.Enable(_SERVICES)])
        # A node that starts brings them along.
        if (joins or any(unit.stopped for unit in units)) and host.unit().active and self.old:
            yield Change(name, "start the store and the head", [do.Enable(_SERVICES, "start")])
        if units[-1].active and units[-1].revision != head_files.revision(placed, env):
            yield Change(name, "the head's settings changed", disruption=Disruption.HEAD)

    def _install(self, host: Host, version: str) -> do.Action:
        if not self.context.request.outbox:
            return do.Action()
        path = self.context.supply.valkey(version, host.hardware.machine)
        return do.InstallValkey(version, do.Delivery(str(path), {path.name: _digest.of_file(path)}))

    @property
    def _members(self) -> list[Host]:
        hosts = self.context.hosts
        return [hosts[name] for name in self.context.fleet.heads if name in hosts]

    def _primary(self, heads: Heads) -> tuple[str, bool]:
        """Its address, and whether the store is founded there anew, with the data that it has.

        That is so if the primary is lost for good and too few heads are left to elect another. An
        empty host must never take its address, since the others would copy its emptiness.
        """
        head, own = self.context.head, self.context.head_to_be.address
        if not head.primary or not self.old or self.old.ports["store"] != heads.ports["store"]:
            return own, True
        if any(said["state"] != "waiting" for said in head.beacons.values()):
            return head.primary, False
        wiped = {heads.addresses.get(host.name) for host in self._members if not host.primary}
        is_lost = head.primary in wiped or head.primary not in heads.addresses.values()
        return (own, True) if is_lost else (head.primary, False)


def _heads(context: Context, old: Heads | None) -> Heads:
    fleet, settings = context.fleet, context.fleet.settings
    known = dict(old.addresses if old else {})
    known |= {name: placed.address for name, placed in context.placements.items()}
    ports = context.head_to_be.ports or (old.ports if old else {})
    return Heads(
        {name: known[name] for name in sorted(fleet.heads) if name in known},
        fleet.majority,
        {name: ports[name] for name in (*_SHARED_PORTS, "dashboard") if name in ports},
        settings.dashboard_address if settings.has_dashboard else None,
        old.valkey if old else valkey.VERSION,
    )


def _has_left(address: str, context: Context) -> bool:
    """As against having been renamed."""
    return all(placed.address != address for placed in context.placements.values())


def _runs_store(host: Host) -> bool:
    return host.unit(layout.STORE_SERVICES[0]).active


def _no_forwarder(host: Host) -> Iterator[Change]:
    paths = (
        _FORWARDER_UNIT,
        layout.HEADS,
        *(f"{layout.LIBEXEC}/{n}" for n in layout.FAILOVER_FILES),
    )
    if gone := differing((Entry(path, "absent") for path in paths), host):
        actions = [do.Disable([layout.FORWARDER_SERVICE]), do.Write(gone)]
        yield Change(host.name, "remove the forwarder", actions)


def _no_head(placed: Placement) -> Iterator[Change]:
    host = placed.host
    units = [f"{layout.UNITS}/{unit}" for unit in layout.HEAD_UNITS]
    if settings := differing((Entry(path, "absent") for path in units), host):
        actions = [do.Disable(layout.HEAD_UNITS), do.Write(settings)]
        disruption = Disruption.HEAD if _runs_store(host) else Disruption.NONE
        yield Change(
            host.name, "it is no longer one of several heads", actions, disruption=disruption
        )
    stores = [path for path in host.files if path.startswith(f"{layout.VALKEYS}/")]
    is_demoted = not placed.node.is_head and host.has_ours(layout.STORE_PEM)
    kept = [layout.AUTHORITY, layout.LOCK, layout.PEERS] * is_demoted
    paths = (*kept, layout.STORE, layout.HEAD_TEMP, *stores, layout.STORE_PEM)
    if data := differing((Entry(path, "absent") for path in paths), host):
        yield Change(host.name, "remove the store", [do.Write(data)], Stage.TIDY)


def _new_certificate() -> str:
    """A key and a certificate that vouches for itself. Whoever holds it may use the store."""
    from cryptography import x509  # slow to import
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "the store of Ray's heads")])
    lifetime = (now - timedelta(days=1), now + timedelta(days=50 * 365))  # clocks differ
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *lifetime
    )
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    return (private + builder.sign(key, hashes.SHA256()).public_bytes(pem.Encoding.PEM)).decode()
