"""Makes keys and certificates. Runs under the cluster's Python, which has `cryptography`.

A node's key never leaves the node, and the authority's key is kept on heads alone.
"""

from __future__ import annotations

import json
import sys
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address
from typing import Any

AUTHORITY_DAYS = 20 * 365


def new_key() -> dict[str, str]:
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    return {"private": private.decode(), "public": public.decode()}


def new_authority(cluster: str) -> dict[str, str]:
    from cryptography import x509

    key = new_key()
    name = f"{cluster[:40]} {x509.random_serial_number():x}"[:56]
    is_authority = x509.BasicConstraints(ca=True, path_length=0)
    certificate = _sign(name, key["public"], AUTHORITY_DAYS, is_authority, key["private"], None)
    return {"private": key["private"], "certificate": certificate}


def issue(authority: str, subjects: dict[str, dict[str, str]], days: int) -> dict[str, str]:
    return {name: _issue(authority, name, days, **subject) for name, subject in subjects.items()}


def _issue(authority: str, name: str, days: int, address: str, public_key: str) -> str:
    from cryptography import x509

    # Ray's processes reach each other at the node's address, on loopback, and by the forwarder.
    own = sorted({address, "127.0.0.1", "127.0.0.2"})
    addresses = [x509.IPAddress(ip_address(ip)) for ip in own]
    names = x509.SubjectAlternativeName([*addresses, x509.DNSName("localhost")])
    issuer = x509.load_pem_x509_certificate(authority.encode()).subject
    return _sign(name, public_key, days, names, authority, issuer)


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


if __name__ == "__main__":
    request = json.load(sys.stdin)
    steps: dict[str, Any] = {"new_key": new_key, "new_authority": new_authority, "issue": issue}
    print(json.dumps(steps[request.pop("step")](**request)))
