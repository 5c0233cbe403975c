"""Where in the user's files a value comes from, and how a number was spelled there."""

import json
import re
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import yaml
from ansible.errors import AnsibleError
from ansible.module_utils.common.json import get_encoder
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultSecretsContext

from rayfleet._declare.values import spelled

# The format of Ansible's caches, which keeps what Ansible knows about a value beside the value.
_WITH_TAGS = get_encoder("cache_persistence")
_NUMBER = r"([\w.+-]+(?::\d[\d.]*)*)"


class Origin(NamedTuple):
    path: str
    line: int | None
    column: int | None

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part)


def origin_of(value: object) -> Origin | None:
    """Of a value that Ansible has read, or of what one of its errors points at."""
    with suppress(TypeError, ValueError):
        stored = json.loads(json.dumps(value, cls=_WITH_TAGS))
        for tag in (stored, *stored.get("tags", ())) if isinstance(stored, dict) else ():
            if tag.get("path"):
                return Origin(tag["path"], tag.get("line_num"), tag.get("col_num"))
    return None


def as_spelled(value: float, key: object) -> float:
    """The number with its spelling, looked up in its file. `key` is what it is under."""
    number = int(value) if isinstance(value, int) else float(value)
    if type(value) is type(number) or not (origin := origin_of(value)):
        return number
    lines = _lines(origin.path)
    lines = lines[origin.line - 1 : origin.line] if origin.line else lines
    if origin.column:  # YAML, where the number may follow an anchor
        found = re.findall(rf"^(?:&\S+\s+)?{_NUMBER}", "".join(lines)[origin.column - 1 :])
    elif isinstance(number, float) and key is not None:  # INI has only lines, and JSON not those
        found = re.findall(
            rf"""(?<![\w.-]){re.escape(str(key))}\\?["']?\s*[:=]\s*{_NUMBER}""", "".join(lines)
        )
    else:
        return number
    for spelling in found:
        with suppress(yaml.YAMLError, ValueError):
            if spelling == str(number) or yaml.safe_load(spelling) == number:
                return spelled(number, spelling)
    return number


@cache
def _lines(path: str) -> list[str]:
    """Through Ansible's loader, since the file may be encrypted."""
    loader = DataLoader()
    if vault := VaultSecretsContext.current(optional=True):
        loader.set_vault_secrets(vault.secrets)
    try:
        return str(loader.get_text_file_contents(path)).removeprefix("\ufeff").splitlines()
    except AnsibleError:
        return []
