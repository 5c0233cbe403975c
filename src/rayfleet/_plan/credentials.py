"""Whether a host needs the token, or a new certificate."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from rayfleet import _digest
from rayfleet._declare.spec import Settings
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._plan import layout
from rayfleet._plan.observed import Host
from rayfleet._plan.placement import Placement


@dataclass(frozen=True)
class Credentials:
    token: str | None = field(repr=False)
    """The one to use, or None for the head's own, which it makes if it has none."""
    token_checksum: str | None
    authority: str | None
    """The certificate of the authority, or None if a new one is to be made."""

    @classmethod
    def of(cls, settings: Settings, head: Host, *, rotate: bool) -> Self:
        token, on_head = settings.token, head.checksum(layout.TOKEN)
        if rotate and token and _digest.of_text(token) == on_head:
            message = "ray_auth_token is the token that is in use, so it cannot be replaced here"
            hint = "Give ray_auth_token a new value first."
            raise RefusalError(Finding(Code.VALUE_INVALID, head.name, message, hint))
        if rotate or on_head == _digest.of_text(""):
            token = token or secrets.token_hex(32)
        checksum = _digest.of_text(token) if token else on_head
        return cls(token, checksum, None if rotate else head.authority)

    def token_differs(self, host: Host) -> bool:
        return self.token_checksum is None or host.checksum(layout.TOKEN) != self.token_checksum

    def authority_differs(self, host: Host) -> bool:
        return self.authority is None or host.trusted != self.authority

    def certificate_fault(self, placed: Placement) -> str | None:
        """Why the node needs a new certificate, if it does."""
        from cryptography import x509  # slow to import, and most clusters have no TLS

        host = placed.host
        if not host.certificate:
            return "it has none"
        if self.authority_differs(host):
            return "the authority is new"
        if not (is_guarded(host, layout.NODE_PEM) and is_guarded(host, layout.CA_PEM)):
            return "the permissions of its key were changed"
        try:
            certificate = x509.load_pem_x509_certificate(host.certificate.encode())
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        except (ValueError, x509.ExtensionNotFound):
            return "it is damaged"
        if placed.address not in map(str, names.value.get_values_for_type(x509.IPAddress)):
            return f"it is not for {placed.address}"
        days_left = (certificate.not_valid_after_utc - datetime.now(UTC)).total_seconds() / 86400
        if days_left < placed.settings.tls_days / 3:
            return f"it has {max(0, round(days_left))} days left"
        return None


def is_guarded(host: Host, path: str) -> bool:
    found = host.files.get(path)
    return found is not None and (found.owner, found.group, found.mode) == ("root", "ray", 0o640)
