"""Folders that all nodes share. Only the service's user goes in, since NFS may squash root."""

from __future__ import annotations

import os
import pwd
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import accounts, host
from .ledger import Ledger

_SECONDS = 10  # a lost server leaves every access hanging
_TRIES = 5
# Listing the folder first makes NFS look again.
_READ = 'test -w "${1%/*}" && ls "${1%/*}" > /dev/null && head -c 100 "$1"'
_WRITE = 'printf %s "$2" > "$1.$2" && mv -f "$1.$2" "$1"'
_TRY_WRITING = 'rm "$(mktemp "$1.XXXXXX")"'


def _as_service(
    script: str, *words: str, uid: int | None = None, groups: Sequence[str] = ()
) -> str:
    user = pwd.getpwnam("ray")
    extra = [*os.getgrouplist("ray", user.pw_gid), *groups]
    who: dict[str, Any] = {"user": uid or user.pw_uid, "group": "ray", "extra_groups": extra}
    return host.run("sh", "-c", script, "sh", *words, cwd="/", timeout=_SECONDS, umask=0o022, **who)


def observe(marker: str, groups: Sequence[str], uid: int | None = None) -> dict[str, Any]:
    """The marker's text is None unless the service can read it, and write beside it."""
    try:
        host.run("stat", f"{Path(marker).parent}/.", timeout=_SECONDS)
    except host.HostError as error:
        if "Permission denied" not in str(error):
            return {"fault": str(error), "marker": None}
    with suppress(host.HostError, KeyError):
        return {"fault": None, "marker": _as_service(_READ, marker, uid=uid, groups=groups)}
    return {"fault": None, "marker": None}


def mark(ledger: Ledger, marker: str, text: str, uid: int | None, groups: Sequence[str]) -> None:
    ledger.markers.add(marker)
    ledger.save()
    try:
        _as_service(_WRITE, marker, text, uid=uid, groups=groups)
    except host.HostError as error:
        raise _unwritable(marker, uid, error) from None


def prove(_: Ledger, marker: str, text: str, uid: int | None, groups: Sequence[str]) -> None:
    try:
        _as_service(_TRY_WRITING, marker, uid=uid, groups=groups)
    except host.HostError as error:
        raise _unwritable(marker, uid, error) from None
    for _try in range(_TRIES):
        if observe(marker, groups, uid)["marker"] == text:
            return
        time.sleep(1)
    folder = Path(marker).parent
    raise host.HostError(f"{folder} is not the folder that the head sees there; mount the same one")


def _unwritable(marker: str, uid: int | None, error: host.HostError) -> host.HostError:
    uid = uid or pwd.getpwnam("ray").pw_uid
    cause = f"the user ray (uid {uid}) cannot write to {Path(marker).parent}"
    said = str(error).rpartition(": ")[2]
    return host.HostError(f"{cause} ({said}); let it, or set ray_uid or ray_service_groups")


def unmark(ledger: Ledger) -> None:
    for marker in ledger.markers if accounts.find(pwd.getpwnam, "ray") else ():
        with suppress(host.HostError):  # the folder may be gone
            _as_service('rm -f "$1"', marker)
