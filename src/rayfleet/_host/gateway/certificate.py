"""Makes the gateway's certificate. Runs under the cluster's Python, which has `cryptography`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address
from typing import Any

from rayfleet._host.credentials.certificates import NewKey
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.messages import Call

_OTHER_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "encipher_only", "decipher_only"),
)


@frozen
class NewCertificate(Call[str]):
    """Answers with a key, its certificate, and the authority's certificate for clients to trust.

    That last one has the authority's name and key, and adds the extensions that strict clients
    such as Python 3.13 demand. Any copy of it vouches for all that the authority signs.
    """

    authority: str = field(repr=False)
    cluster: str
    names: Sequence[str]
    days: int

    def run(self) -> str:
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes
        from cryptography.hazmat.primitives import serialization as pem

        own, now = NewKey().run(), datetime.now(timezone.utc)
        signer: Any = pem.load_pem_private_key(self.authority.encode(), password=None)
        issuer = x509.load_pem_x509_certificate(self.authority.encode())
        by_signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())

        def sign(subject: Any, key: Any, end: datetime, *extensions: tuple[Any, bool]) -> str:
            start = now - timedelta(days=1)  # clocks differ
            serial = x509.random_serial_number()
            builder = x509.CertificateBuilder(issuer.subject, subject, key, serial, start, end)
            identifiers = (
                (x509.SubjectKeyIdentifier.from_public_key(key), False),
                (by_signer, False),
            )
            for extension, is_critical in (*extensions, *identifiers):
                builder = builder.add_extension(extension, is_critical)
            return builder.sign(signer, hashes.SHA256()).public_bytes(pem.Encoding.PEM).decode()

        name = x509.NameAttribute(x509.NameOID.COMMON_NAME, f"the gateway of {self.cluster[:40]}")
        certificate = sign(
            x509.Name([name]),
            pem.load_pem_public_key(own.public.encode()),
            now + timedelta(days=self.days),
            (x509.SubjectAlternativeName(map(_name, self.names)), False),
            (x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), False),
        )
        uses = x509.KeyUsage(key_cert_sign=True, crl_sign=True, **dict.fromkeys(_OTHER_USES, False))
        to_trust = sign(
            issuer.subject,
            signer.public_key(),
            issuer.not_valid_after_utc,
            (x509.BasicConstraints(ca=True, path_length=0), True),
            (uses, True),
        )
        return own.private + certificate + to_trust


def _name(text: str) -> Any:
    from cryptography import x509

    try:
        return x509.IPAddress(ip_address(text))
    except ValueError:
        return x509.DNSName(text)
