"""Which credentials the cluster is to have, and how each host gets them."""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import field
from datetime import UTC, datetime
from typing import Self

from rayfleet import _digest
from rayfleet._change.context import Context
from rayfleet._change.phases import Change, Disruption, Stage
from rayfleet._features.credentials.verifying import TOKEN_FLAWS, TOKEN_HINT
from rayfleet._features.packages.folders import default_path, env_path
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._host.credentials.actions import (
    MakeAuthority,
    MakeKey,
    PutCertificate,
    PutFile,
    PutToken,
    ShareFile,
    ShareToken,
    Sign,
)
from rayfleet._host.credentials.observing import HeldCredentials
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._observe.host import Host
from rayfleet._observe.placement import Placement
from rayfleet._observe.running import last_start


@frozen
class Credentials:
    context: Context
    token: str | None = field(repr=False)
    """The one to use, or None for the head's own, which it makes if it has none."""
    token_checksum: str | None
    authority: str | None
    """The certificate of the authority, or None if a new one is to be made."""
    replaces: tuple[str, ...]
    """Checksums of the secrets that a rotation, be it this run's or a killed one's, retires."""

    @classmethod
    def of(cls, context: Context) -> Self:
        head, settings = context.head, context.fleet.settings
        token, on_head = settings.token, head.checksum(layout.TOKEN)
        kept = head.facts(HeldCredentials).authority
        authority = kept and _digest.of_text(kept)
        replaces = tuple(head.underway.replaces if head.underway else ())
        if context.request.verb == "rotate":
            if token and _digest.of_text(token) == on_head:
                message = (
                    "ray_auth_token is the token that is in use, so it cannot be replaced here"
                )
                hint = "Give ray_auth_token a new value first."
                raise RefusalError(Finding(Code.VALUE_INVALID, head.name, message, hint))
            replaces = tuple(filter(None, (on_head, authority, head.checksum(layout.STORE_PEM))))
        if on_head in replaces:
            token = token or secrets.token_hex(32)
        checksum = _digest.of_text(token) if token else on_head
        return cls(context, token, checksum, None if authority in replaces else kept, replaces)

    def check(self) -> Iterator[Finding]:
        head, settings = self.context.head, self.context.fleet.settings
        if not settings.auth:
            return
        flaw = head.facts(HeldCredentials).token_flaw
        if flaw and not self.token and not (flaw == "short" and self._was_in_use()):
            message = f"{layout.TOKEN} {TOKEN_FLAWS[flaw]}"
            yield Finding(Code.TOKEN_UNUSABLE, head.name, message, TOKEN_HINT, subject=layout.TOKEN)

    def differences(self) -> Iterator[str]:
        head, settings = self.context.head, self.context.fleet.settings
        if not (old := head.record):
            return
        if old.auth != settings.auth:
            yield f"ray_auth: {old.auth} -> {settings.auth}".lower()
        if old.tls != settings.tls:
            yield f"ray_tls: {old.tls} -> {settings.tls}".lower()
        started_with = last_start(head).files.get(layout.TOKEN) if head.unit().active else None
        in_use = started_with or head.checksum(layout.TOKEN) or ""
        if old.auth and settings.auth and self.token_checksum != in_use:
            yield "a new token"
        if old.tls and settings.tls and self._authority_differs(head):
            yield "a new certificate authority"

    def _was_in_use(self) -> bool:
        """Whether a node has run with the head's token, as with one that was once declared."""
        head, hosts = self.context.head, self.context.hosts.values()
        others = [host.checksum(layout.TOKEN) for host in hosts if host is not head]
        return self.token_checksum in (last_start(head).files.get(layout.TOKEN), *others)

    def _authority_differs(self, host: Host) -> bool:
        return self.authority is None or host.facts(HeldCredentials).trusted != self.authority

    def token_changes(self) -> Iterator[Change]:
        head = self.context.fleet.head
        hosts = (placed.host for placed in self.context.placements.values())
        lacking = [host.name for host in hosts if not self._has_the_token(host)]
        for name in lacking:
            yield Change(name, "write the token", [PutToken(layout.TOKEN, head, self.token)])
        if lacking and not self.token:
            yield Change(head, "hand out the token", [ShareToken()], Stage.ISSUE)

    def _has_the_token(self, host: Host) -> bool:
        is_right = self.token_checksum and host.checksum(layout.TOKEN) == self.token_checksum
        return bool(is_right) and _is_guarded(host, layout.TOKEN)

    def certificate_changes(self) -> Iterator[Change]:
        """Each host makes its own key, and the head signs the public halves."""
        context, head, addresses = self.context, self.context.fleet.head, {}
        for name, placed in context.placements.items():
            if fault := self._certificate_fault(placed):
                addresses[name] = placed.address
                yield Change(
                    name, "make a key", [MakeKey(env_path(placed, context))], Stage.PREPARE
                )
                put = [PutCertificate(head)]
                yield Change(name, f"issue a certificate: {fault}", put, disruption=Disruption.NODE)
        if addresses:
            yield self._signing(addresses)
        yield from self._copies_of_authority()

    def authority_changes(self) -> Iterator[Change]:
        """Gives every head the authority, for a cluster whose nodes need no certificates."""
        if not self.authority:
            yield Change(
                self.context.fleet.head, "make an authority", [self._making()], Stage.ISSUE
            )
        yield from self._copies_of_authority()

    def _making(self) -> MakeAuthority:
        context, head = self.context, self.context.head
        placed = context.placements.get(head.name)
        env = default_path(placed, context) if placed else layout.CURRENT
        replaces_one = not self.authority and bool(head.facts(HeldCredentials).authority)
        return MakeAuthority(env, context.fleet.settings.name, replaces_one)

    def _signing(self, addresses: Mapping[str, str]) -> Change:
        fleet, making = self.context.fleet, self._making()
        actions = [making, Sign(making.env, fleet.settings.tls_days, addresses)]
        reason = "sign the certificates"
        if not self.authority:
            reason = f"make an authority, and {reason}"
        return Change(fleet.head, reason, actions, Stage.ISSUE)

    def _copies_of_authority(self) -> Iterator[Change]:
        head, path = self.context.fleet.head, layout.AUTHORITY
        for host in self.context.keepers:
            has_it = self.authority and host.facts(HeldCredentials).authority == self.authority
            if host.name != head and not has_it:
                yield Change(head, "hand out the authority", [ShareFile(path)], Stage.ISSUE)
                yield Change(host.name, "keep the authority", [PutFile(path, head)], Stage.ADMIT)

    def _certificate_fault(self, placed: Placement) -> str | None:
        """Why the node needs a new certificate, if it does."""
        from cryptography import x509  # slow to import, and most clusters have no TLS

        host = placed.host
        if not (text := host.facts(HeldCredentials).certificate):
            return "it has none"
        if self._authority_differs(host):
            return "the authority is new"
        if not (_is_guarded(host, layout.NODE_PEM) and _is_guarded(host, layout.CA_PEM)):
            return "the permissions of its key were changed"
        try:
            certificate = x509.load_pem_x509_certificate(text.encode())
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        except (ValueError, x509.ExtensionNotFound):
            return "it is damaged"
        listed = set(map(str, names.value.get_values_for_type(x509.IPAddress)))
        needed = [placed.address, layout.FORWARDER] if placed.node.failover else [placed.address]
        for address in needed:
            if address not in listed:
                return f"it is not for {address}"
        days_left = (certificate.not_valid_after_utc - datetime.now(UTC)).total_seconds() / 86400
        if days_left < placed.settings.tls_days / 3:
            return f"it has {max(0, round(days_left))} days left"
        return None


def _is_guarded(host: Host, path: str) -> bool:
    found = host.files.get(path)
    return found is not None and (found.owner, found.group, found.mode) == ("root", "ray", 0o640)
