"""Makes keys and certificates. Runs under the cluster's Python, which has `cryptography`.

A node's key never leaves the node, and the authority's key is kept on heads alone.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address
from typing import Any

from rayfleet._host.frozen import frozen
from rayfleet._host.wire.messages import Call

AUTHORITY_DAYS = 20 * 365


@frozen
class Key:
    private: str = field(repr=False)
    public: str


@frozen
class Subject:
    """A node that is to get a certificate."""

    address: str
    public_key: str


@frozen
class NewKey(Call[Key]):
    def run(self) -> Key:
        from cryptography.hazmat.primitives import serialization as pem
        from cryptography.hazmat.primitives.asymmetric import ec

        key, text = ec.generate_private_key(ec.SECP256R1()), pem.Encoding.PEM
        private = key.private_bytes(text, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        public = key.public_key().public_bytes(text, pem.PublicFormat.SubjectPublicKeyInfo)
        return Key(private.decode(), public.decode())


@frozen
class NewAuthority(Call[str]):
    """Answers with a key and its certificate, in one text."""

    cluster: str

    def run(self) -> str:
        from cryptography import x509

        key = NewKey().run()
        name = f"{self.cluster[:40]} {x509.random_serial_number():x}"[:56]
        is_authority = x509.BasicConstraints(ca=True, path_length=0)
        return key.private + _sign(
            name, key.public, AUTHORITY_DAYS, is_authority, key.private, None
        )


@frozen
class Issue(Call[Mapping[str, str]]):
    """Answers with a certificate for each subject, by name."""

    authority: str = field(repr=False)
    subjects: Mapping[str, Subject]
    days: int

    def run(self) -> Mapping[str, str]:
        subjects = self.subjects.items()
        return {name: _issue(self.authority, name, self.days, one) for name, one in subjects}


def _issue(authority: str, name: str, days: int, subject: Subject) -> str:
    from cryptography import x509

    # Ray's processes reach each other at the node's address, on loopback, and by the forwarder.
    own = sorted({subject.address, "127.0.0.1", "127.0.0.2"})
    addresses = [x509.IPAddress(ip_address(ip)) for ip in own]
    names = x509.SubjectAlternativeName([*addresses, x509.DNSName("localhost")])
    issuer = x509.load_pem_x509_certificate(authority.encode()).subject
    return _sign(name, subject.public_key, days, names, authority, issuer)


def _sign(name: str, public_key: str, days: int, extension: Any, signer: str, issuer: Any) -> str:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as pem

    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    subject_key: Any = pem.load_pem_public_key(public_key.encode())
    signing_key: Any = pem.load_pem_private_key(signer.encode(), password=None)
    now = datetime.now(timezone.utc)
    builder = x509.CertificateBuilder(
        issuer_name=issuer or subject,
        subject_name=subject,
        public_key=subject_key,
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),  # clocks differ
        not_valid_after=now + timedelta(days=days),
    )
    certificate = builder.add_extension(extension, critical=issuer is None)
    return certificate.sign(signing_key, hashes.SHA256()).public_bytes(pem.Encoding.PEM).decode()
