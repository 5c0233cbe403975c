"""Inventory sources that Ansible could not read. It only warns, and goes on without them."""

import codecs
import re
from pathlib import Path

from rayfleet._findings import Code, Finding

VAULT_HINT = "Give the right Vault password, with --ask-vault-pass or --vault-password-file."

_PAYLOAD = re.compile(r"\.(whl|tar(\.\w+)?|tgz)$|/(bundle|lock)\.json$")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Where Ansible's parsers repeat a piece of the file, which may be a secret.
_QUOTED = re.compile(r"(?<=got:) .*|(?:(?<=host definition)|(?<=the tag)) ['\"].*['\"]")


def is_payload(path: Path) -> bool:
    """Wheels and archives may be kept in an inventory's folder."""
    return _PAYLOAD.search(str(path)) is not None


def without_quotations(complaint: str) -> str:
    return _QUOTED.sub(" ...", complaint)


def unread_source(path: Path, evidence: tuple[str, ...] = ()) -> Finding:
    message = f"Ansible cannot read {path} as an inventory"
    hint = "Correct the file, or move it out of the inventory's folder."
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        message, hint = f"{message}: {error.strerror}", "Correct the path that -i gives."
    else:
        if start.startswith(_MARKS):
            hint = f"Save it as UTF-8 with no byte order mark, which INI does not allow. {hint}"
        elif start.startswith(b"$ANSIBLE_VAULT"):
            hint = VAULT_HINT
    return Finding(Code.INVENTORY_UNREADABLE, None, message, hint, evidence=evidence)
