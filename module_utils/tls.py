"""Where a host keeps its keys and certificates."""

from __future__ import annotations

import re
from pathlib import Path

from .host import ETC, read_text

# A key and its certificate share a file, so that both are replaced in one step.
NODE = ETC / "tls/node.pem"
AUTHORITY = ETC / "ca/authority.pem"
TRUSTED = ETC / "tls/ca.pem"
NEXT_KEY = ETC / "next-key.json"
ISSUED = ETC / "ca/issued"


def certificate_in(path: Path) -> str | None:
    """The public part of a file."""
    pattern = r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----\n"
    match = re.search(pattern, read_text(path) or "", re.DOTALL)
    return match[0] if match else None
