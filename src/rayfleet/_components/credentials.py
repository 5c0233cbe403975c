"""The token, the certificate authority, and each node's certificate."""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from rayfleet import _digest
from rayfleet import _layout as layout
from rayfleet._components.context import Context
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._plan.entries import Entry, differing
from rayfleet._plan.observed import Host
from rayfleet._plan.placement import Placement
from rayfleet._plan.running import last_start
from rayfleet._rollout import actions as do
from rayfleet._rollout.values import Change, Disruption, Stage
from rayfleet._verify.diagnose import TOKEN_FLAWS, TOKEN_HINT


@dataclass(frozen=True)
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
        authority = head.authority and _digest.of_text(head.authority)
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
        return cls(
            context, token, checksum, None if authority in replaces else head.authority, replaces
        )

    def check(self) -> Iterator[Finding]:
        head = self.context.head
        if not self.context.fleet.settings.auth:
            return
        if (
            not self.token
            and head.token_flaw
            and not (head.token_flaw == "short" and self._was_in_use())
        ):
            message = f"{layout.TOKEN} {TOKEN_FLAWS[head.token_flaw]}"
            yield Finding(Code.TOKEN_UNUSABLE, head.name, message, TOKEN_HINT, subject=layout.TOKEN)

    def _was_in_use(self) -> bool:
        """As one that ray_auth_token once declared was."""
        head, hosts = self.context.head, self.context.hosts.values()
        others = [host.checksum(layout.TOKEN) for host in hosts if host is not head]
        return self.token_checksum in (last_start(head).files.get(layout.TOKEN), *others)

    def token_differs(self, host: Host) -> bool:
        return self.token_checksum is None or host.checksum(layout.TOKEN) != self.token_checksum

    def authority_differs(self, host: Host) -> bool:
        return self.authority is None or host.trusted != self.authority

    def changes(self, envs: Mapping[str, str]) -> Iterator[Change]:
        """`envs` has the path of each host's environment, where keys and certificates are made."""
        settings, head = self.context.fleet.settings, self.context.fleet.head
        unused = [layout.TOKEN] * (not settings.auth)
        unused += [layout.NODE_PEM, layout.CA_PEM] * (not settings.tls)
        lack_token, addresses = False, {}
        for name, placed in self.context.placements.items():
            if gone := differing((Entry(path, "absent") for path in unused), placed.host):
                yield Change(name, "remove the credentials that are not used", [do.Write(gone)])
            host = placed.host
            if settings.auth and (self.token_differs(host) or not _is_guarded(host, layout.TOKEN)):
                lack_token = True
                yield Change(name, "write the token", [do.PutToken(head, self.token)])
            if settings.tls and (fault := self._certificate_fault(placed)):
                addresses[name] = placed.address
                yield Change(name, "make a key", [do.MakeKey(envs[name])], Stage.PREPARE)
                put = [do.PutCertificate(head)]
                yield Change(name, f"issue a certificate: {fault}", put, disruption=Disruption.NODE)
        if lack_token and not self.token:
            yield Change(head, "hand out the token", [do.ShareToken()], Stage.ISSUE)
        if addresses:
            env, is_new = envs.get(head, layout.CURRENT), self.authority is None
            replace = is_new and self.context.head.authority is not None
            issue = [
                do.MakeAuthority(env, settings.name, replace),
                do.Sign(env, settings.tls_days, addresses),
            ]
            reason = f"{'make an authority, and ' * is_new}sign the certificates"
            yield Change(head, reason, issue, Stage.ISSUE)
        if settings.tls:
            yield from self._copies_of_authority()

    def _copies_of_authority(self) -> Iterator[Change]:
        head, path = self.context.fleet.head, layout.AUTHORITY
        for host in self.context.keepers:
            if host.name != head and (not self.authority or host.authority != self.authority):
                yield Change(head, "hand out the authority", [do.ShareFile(path)], Stage.ISSUE)
                yield Change(host.name, "keep the authority", [do.PutFile(head, path)], Stage.ADMIT)

    def _certificate_fault(self, placed: Placement) -> str | None:
        """Why the node needs a new certificate, if it does."""
        from cryptography import x509  # slow to import, and most clusters have no TLS

        host = placed.host
        if not host.certificate:
            return "it has none"
        if self.authority_differs(host):
            return "the authority is new"
        if not (_is_guarded(host, layout.NODE_PEM) and _is_guarded(host, layout.CA_PEM)):
            return "the permissions of its key were changed"
        try:
            certificate = x509.load_pem_x509_certificate(host.certificate.encode())
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        except (ValueError, x509.ExtensionNotFound):
            return "it is damaged"
        listed = set(map(str, names.value.get_values_for_type(x509.IPAddress)))
        for address in (placed.address, *[layout.FORWARDER] * placed.node.failover):
            if address not in listed:
                return f"it is not for {address}"
        days_left = (certificate.not_valid_after_utc - datetime.now(UTC)).total_seconds() / 86400
        if days_left < placed.settings.tls_days / 3:
            return f"it has {max(0, round(days_left))} days left"
        return None


def _is_guarded(host: Host, path: str) -> bool:
    found = host.files.get(path)
    return found is not None and (found.owner, found.group, found.mode) == ("root", "ray", 0o640)
