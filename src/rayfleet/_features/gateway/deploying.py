"""What the gateway takes on each head: Caddy, a certificate, a config and the floating address."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from ipaddress import IPv4Address
from typing import Self

from rayfleet import _digest
from rayfleet._change import templates
from rayfleet._change.context import Context
from rayfleet._change.entries import differing, removals
from rayfleet._change.phases import Change, Stage
from rayfleet._declare.gateway import holders, site_certificate
from rayfleet._features.credentials.deploying import Credentials
from rayfleet._features.firewall import Firewall
from rayfleet._features.gateway import caddy, floating
from rayfleet._features.packages.folders import default_path
from rayfleet._host.frozen import frozen
from rayfleet._host.gateway.actions import InstallCaddy, IssueCertificate, LoadGateway
from rayfleet._host.gateway.observing import GatewayOnHost
from rayfleet._host.system.services import Disable
from rayfleet._host.system.writing import Write
from rayfleet._host.wire import layout
from rayfleet._host.wire.entry import Entry
from rayfleet._host.wire.gateway import Gateway
from rayfleet._host.wire.messages import Action, Delivery
from rayfleet._observe.host import Host
from rayfleet._observe.placement import Placement
from rayfleet._packages.caddy import VERSION

_UNIT = layout.unit(layout.GATEWAY_SERVICE)
# The unit comes last, since a later run knows by it that there is a gateway to stop.
FILES = (layout.CADDY_CONFIG, layout.GATEWAY_PEM, layout.GATEWAY, *layout.GATEWAY_MADE, _UNIT)


@frozen
class Gateways:
    context: Context
    hosts: Mapping[str, str]
    """The address of each host that is known to have one."""
    generation: int
    had_submitters: bool

    @classmethod
    def of(cls, context: Context) -> Self:
        fleet, settings = context.fleet, context.fleet.settings
        heads = (context.hosts[name] for name in fleet.heads if name in context.hosts)
        listed = filter(None, (host.facts(GatewayOnHost).listed for host in heads))
        old = max(listed, key=lambda gateway: gateway.generation, default=None)
        hosts = {**(old.heads if old else {}), **context.once(Firewall.of).peers}
        generation = old.generation if old else 0
        if not old or old.rights != settings.gateway_rights:
            generation += 1
        # A former submitter may know the token until it is replaced.
        is_same_token = context.once(Credentials.of).token_checksum == context.head.checksum(
            layout.TOKEN
        )
        had_submitters = bool(old and old.had_submitters and is_same_token)
        return cls(
            context,
            {name: hosts[name] for name in sorted(fleet.members) if name in hosts},
            generation,
            had_submitters or bool(holders(settings, "submit")),
        )

    def changes(self, placed: Placement) -> Iterator[Change]:
        host, gateway = placed.host, self._gateway(placed)
        if not host.has_ours(layout.caddy(VERSION)):
            yield Change(
                host.name, f"install Caddy {VERSION}", [self._install(host)], Stage.PREPARE
            )
        # Before the apps' stage, so that a new route is guarded before it answers.
        for change in (*self._caddy(placed, gateway), *floating.changes(placed, gateway)):
            yield replace(change, stage=Stage.FINISH)
        if unused := removals(sorted({*_installed(host)} - {layout.caddy(VERSION)}), host):
            yield Change(host.name, "remove an earlier Caddy", [Write(unused)], Stage.TIDY)

    def _gateway(self, placed: Placement) -> Gateway:
        settings, ports, heads = placed.settings, placed.node.ports, self.context.fleet.heads
        return Gateway(
            host=placed.name,
            heads={name: address for name, address in self.hosts.items() if name in heads},
            port=ports["gateway"],
            state_port=ports["gateway_state"],
            floating=str(settings.gateway_address) if settings.gateway_address else None,
            rights=settings.gateway_rights,
            generation=self.generation,
            had_submitters=self.had_submitters,
            has_site_certificate=bool(settings.gateway_certificate),
        )

    def _install(self, host: Host) -> Action:
        if not self.context.request.outbox:
            return Action()
        path = self.context.supply.caddy(host.hardware.machine)
        return InstallCaddy(Delivery(str(path), {path.name: _digest.of_file(path)}), VERSION)

    def _caddy(self, placed: Placement, gateway: Gateway) -> Iterator[Change]:
        host, settings = placed.host, placed.settings
        found, unit = host.facts(GatewayOnHost), host.unit(layout.GATEWAY_SERVICE)
        site = caddy.Site(settings, gateway, placed.node.ports, list(self.hosts.values()))
        program = f"{layout.caddy(VERSION)}/bin/caddy"
        text = templates.render(layout.GATEWAY_SERVICE, settings=settings, caddy=program)
        entries = [
            *(Entry(path, "reserved") for path in layout.GATEWAY_MADE),
            Entry(_UNIT, content=text),
            Entry(layout.GATEWAY, content=gateway.to_json()),
            Entry(layout.CADDY_CONFIG, content=caddy.config(site), mode=0o600),
        ]
        changes = list(self._certificate(placed))
        if changed := differing(entries, host):
            changes.append(Change(host.name, _updating(found.listed, gateway), [Write(changed)]))
        yield from changes
        if unit.active and unit.command and unit.command[0] != program:
            yield Change(
                host.name, f"restart the gateway with Caddy {VERSION}", [LoadGateway("restart")]
            )
        elif changes:
            yield Change(host.name, "", [LoadGateway()])
        elif not (unit.active and unit.enabled and found.is_loaded):
            yield Change(host.name, "load the gateway", [LoadGateway()])

    def _certificate(self, placed: Placement) -> Iterator[Change]:
        settings = placed.settings
        if settings.gateway_certificate:
            pem = site_certificate(settings.gateway_certificate).pem
            if own := differing([Entry(layout.GATEWAY_PEM, content=pem, mode=0o600)], placed.host):
                yield Change(placed.name, "give the gateway the site's certificate", [Write(own)])
        elif fault := self._certificate_fault(placed):
            env = default_path(placed, self.context)
            issue = IssueCertificate(env, settings.name, _names(placed), settings.tls_days)
            yield Change(placed.name, f"issue the gateway a certificate: {fault}", [issue])

    def _certificate_fault(self, placed: Placement) -> str | None:
        """Why the gateway needs a new certificate from the cluster's authority, if it does."""
        from cryptography import x509  # slow to import

        chain = placed.host.facts(GatewayOnHost).chain
        if not chain:
            return "it has none"
        if not (authority := self.context.once(Credentials.of).authority):
            return "the authority is new"
        try:
            own, issuer = map(x509.load_pem_x509_certificate, map(str.encode, chain))
            names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except (ValueError, x509.ExtensionNotFound):
            return "it is damaged, or not from the cluster's authority"
        if issuer.public_key() != x509.load_pem_x509_certificate(authority.encode()).public_key():
            return "it is not from the cluster's authority"
        file = placed.host.files[layout.GATEWAY_PEM]
        if (file.owner, file.mode) != ("root", 0o600):
            return "the permissions of its key were changed"
        if lacking := set(_names(placed)) - {str(name.value) for name in names}:
            return f"it is not for {', '.join(sorted(lacking))}"
        days_left = (own.not_valid_after_utc - datetime.now(UTC)).total_seconds() / 86400
        if days_left < placed.settings.tls_days / 3:
            return f"it has {max(0, round(days_left))} days left"
        return None


def _names(placed: Placement) -> list[str]:
    """All by which a caller may reach this head."""
    address: IPv4Address | None = placed.settings.gateway_address
    names = {placed.name, placed.node.ssh_address, placed.address, str(address or placed.address)}
    return sorted(name for name in names if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", name))


def _updating(old: Gateway | None, new: Gateway) -> str:
    if not old:
        return f"open the gateway on port {new.port}"
    if old.rights != new.rights:
        return "update the gateway's keys and routes"
    return "update the gateway's settings"


def _installed(host: Host) -> list[str]:
    return [path for path in host.files if path.startswith(f"{layout.CADDIES}/")]


def removal(host: Host) -> Iterator[Change]:
    if gone := removals((*_installed(host), *FILES), host):
        actions = [Disable([layout.GATEWAY_SERVICE]), Write(gone)]
        yield Change(host.name, "remove the gateway", actions, Stage.ADMIT)
