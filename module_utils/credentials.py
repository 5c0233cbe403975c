"""The actions that make the cluster's secrets where they belong, and put them in place."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import certificates, files, host, layout
from .ledger import Ledger

_SHORTEST_TOKEN = 16


def certificate_in(path: str) -> str | None:
    """The public part of a file."""
    pattern = r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----\n"
    match = re.search(pattern, host.read_text(path) or "", re.DOTALL)
    return match[0] if match else None


def token_flaw() -> str | None:
    text = host.read_text(layout.TOKEN)
    if text is None:
        return None
    if not re.fullmatch(r"[!-~]+", text.strip()):
        return "garbled" if text.strip() else "empty"
    return "short" if len(text.strip()) < _SHORTEST_TOKEN else None


def share_token(ledger: Ledger) -> dict[str, Any]:
    if not Path(layout.TOKEN).exists():
        put_token(ledger, secrets.token_hex(32))
    return {"token": host.read_text(layout.TOKEN)}


def put_token(ledger: Ledger, token: str, journal: str | None = None) -> None:
    """The plan has refused a token that is not the cluster's."""
    files.write(ledger, [files.secret(layout.TOKEN, token, take_over=True)], journal)


def share_file(_: Ledger, path: str) -> dict[str, Any]:
    return {path: Path(path).read_text()}


def put_file(ledger: Ledger, path: str, content: str) -> None:
    """The plan has refused a file that is someone else's."""
    private = {"mode": 0o600, "group": "root"} if path == layout.AUTHORITY else {}
    files.write(ledger, [files.secret(path, content, take_over=True, **private)])


def _script(env: str, step: str, **arguments: object) -> dict[str, Any]:
    return host.run_script(f"{env}/bin/python", certificates, {"step": step, **arguments})


def make_key(ledger: Ledger, env: str) -> dict[str, Any]:
    if "public" not in host.read_map(layout.NEXT_KEY):
        ledger.claim(layout.NEXT_KEY)
        host.write(layout.NEXT_KEY, json.dumps({"format": 1, **_script(env, "new_key")}), 0o600)
    return {"public_key": host.read_map(layout.NEXT_KEY)["public"]}


def make_authority(ledger: Ledger, env: str, cluster: str, replace: bool) -> None:
    if replace or not certificate_in(layout.AUTHORITY):
        new = _script(env, "new_authority", cluster=cluster)
        folder = Path(layout.AUTHORITY).parent
        ledger.claim(layout.AUTHORITY, take_over=replace)
        if str(folder) in ledger.folders:
            folder.chmod(0o700)
        host.write(layout.AUTHORITY, new["private"] + new["certificate"], 0o600)


def sign(ledger: Ledger, env: str, days: int, subjects: Mapping[str, Any]) -> dict[str, Any]:
    authority = host.read_text(layout.AUTHORITY)
    issued = _script(env, "issue", authority=authority, subjects=subjects, days=days)
    # Verifying reads expiry dates here, with no further trip. A backup may have brought some.
    copies = {name: f"{layout.ISSUED}/{name}.pem" for name in issued}
    ledger.claim(*copies.values(), take_over=True)
    for name, certificate in issued.items():
        host.write(copies[name], certificate, 0o644)
    return {"certificates": issued, "authority": certificate_in(layout.AUTHORITY)}


def put_certificate(
    ledger: Ledger, public_key: str, certificate: str, authority: str, journal: str | None
) -> None:
    key = host.read_map(layout.NEXT_KEY)
    if key.get("public") == public_key:  # else another run was faster
        pems = {layout.NODE_PEM: key["private"] + certificate, layout.CA_PEM: authority}
        files.write(ledger, [files.secret(*pem) for pem in pems.items()], journal)
        ledger.remove([layout.NEXT_KEY])
