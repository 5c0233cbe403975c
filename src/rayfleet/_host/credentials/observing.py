"""What can be told of a host's credentials without telling a secret."""

from __future__ import annotations

import re
from pathlib import Path

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call

_SHORTEST_TOKEN = 16


def certificate_in(path: str) -> str | None:
    """The public part of a PEM file."""
    pattern = r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----\n"
    match = re.search(pattern, disk.read_text(path) or "", re.DOTALL)
    return match[0] if match else None


def token_flaw() -> str | None:
    """`empty`, `garbled` or `short`, if the token file is any of these."""
    text = disk.read_text(layout.TOKEN)
    if text is None:
        return None
    if not re.fullmatch(r"[!-~]+", text.strip()):
        return "garbled" if text.strip() else "empty"
    return "short" if len(text.strip()) < _SHORTEST_TOKEN else None


def issued() -> dict[str, str]:
    """The certificates that this head has signed, by host."""
    paths = disk.matching(f"{layout.ISSUED}/*.pem")
    return {Path(path).stem: disk.read_text(path) or "" for path in paths}


@frozen
class HeldCredentials:
    token_flaw: str | None = None
    certificate: str | None = None
    """The node's own."""
    trusted: str | None = None
    """That of the authority which the node trusts."""
    authority: str | None = None
    """On a head, that of the authority which it keeps."""


@frozen
class FindCredentials(Call[HeldCredentials]):
    def run(self) -> HeldCredentials:
        pems = (layout.NODE_PEM, layout.CA_PEM, layout.AUTHORITY)
        return HeldCredentials(token_flaw(), *map(certificate_in, pems))
