"""How the cluster's hosts know each other: by Ray's token, and with TLS by Ray's certificates."""

from __future__ import annotations

import hmac
import ssl
from dataclasses import field
from pathlib import Path

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.records import Record

HEADER = "Rayfleet-Signature"


@frozen
class Trust:
    token: bytes = field(repr=False)
    as_client: ssl.SSLContext | None = None
    as_server: ssl.SSLContext | None = None

    @classmethod
    def of(cls, node: Record) -> Trust:
        token = disk.at(layout.TOKEN).read_bytes().strip() if node.auth else b""
        if not node.tls:
            return cls(token)
        return cls.with_tls(token, disk.at(layout.NODE_PEM), disk.at(layout.CA_PEM))

    @classmethod
    def with_tls(cls, token: bytes, identity: Path, authority: Path) -> Trust:
        client, server = map(ssl.SSLContext, (ssl.PROTOCOL_TLS_CLIENT, ssl.PROTOCOL_TLS_SERVER))
        for context in (client, server):
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(authority)
            context.load_cert_chain(identity)
        return cls(token, client, server)

    def sign(self, message: bytes) -> str:
        """Proves that the sender has the token, which itself does not travel."""
        return hmac.new(self.token, message, "sha256").hexdigest()

    def is_signed(self, message: bytes, signature: str | None) -> bool:
        return hmac.compare_digest(self.sign(message).encode(), (signature or "").encode())
