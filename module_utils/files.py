"""The actions that write files, with a journal of what they replace, and that put it back."""

from __future__ import annotations

import json
import os
import pwd
import shutil
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import host, layout, services
from .ledger import Ledger

JOURNAL_FORMAT = 1
Entry = Mapping[str, Any]


def write(ledger: Ledger, entries: Sequence[Entry], journal: str | None = None) -> None:
    """With the id of a rollout as `journal`, what is replaced is kept, for `restore`."""
    if journal:
        _remember(ledger, journal, entries)
    for entry in entries:
        _KINDS[entry["kind"]](ledger, Path(entry["path"]), entry)
    if any(entry["path"].startswith(f"{layout.UNITS}/") for entry in entries):
        services.systemctl("daemon-reload")


def secret(path: str, content: str, **more: object) -> Entry:
    return {"path": path, "kind": "file", "content": content, "mode": 0o640, "group": "ray", **more}


def _file(ledger: Ledger, path: Path, entry: Entry) -> None:
    if host.read_text(path) == entry["content"] and not ledger.owns(path):
        ledger.borrow(path)
    else:
        ledger.claim(path, take_over=entry.get("take_over", False))
    uid = pwd.getpwnam(entry.get("owner", "root")).pw_uid
    host.write(path, entry["content"], entry["mode"], entry["group"], uid)


def _folder(ledger: Ledger, path: Path, entry: Entry) -> None:
    ledger.make_folders(path)
    ledger.borrow(path)
    shutil.chown(path, entry["owner"], entry["group"])
    path.chmod(entry["mode"])


def _link(ledger: Ledger, path: Path, entry: Entry) -> None:
    if not Path(entry["target"]).exists():
        raise host.HostError(f"another run removed {entry['target']}; run this one again")
    ledger.claim(path)
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    partial.symlink_to(entry["target"])
    partial.replace(path)


def _reserved(ledger: Ledger, path: Path, _: Entry) -> None:
    ledger.claim(path)


def _absent(ledger: Ledger, path: Path, _: Entry) -> None:
    ledger.remove([path])
    if str(path.parent) in ledger.folders:
        with suppress(OSError):  # it is not empty
            path.parent.rmdir()


_KINDS = {"file": _file, "folder": _folder, "link": _link, "reserved": _reserved, "absent": _absent}


def _units_among(entries: Sequence[Entry]) -> dict[str, Entry]:
    return {Path(e["path"]).name: e for e in entries if str(Path(e["path"]).parent) == layout.UNITS}


def _as_it_is(path: Path) -> Entry:
    if path.is_symlink():
        return {"path": str(path), "kind": "link", "target": str(path.readlink())}
    if not path.exists():
        return {"path": str(path), "kind": "absent"}
    mode = stat.S_IMODE(path.stat().st_mode)
    content = host.read_text(path)
    return {
        "path": str(path),
        "kind": "file",
        "content": content,
        "mode": mode,
        "group": path.group(),
    }


def _journal(rollout: str) -> dict[str, Entry]:
    """One with no format cannot be told from that of a finished upgrade, and is not used."""
    found = host.read_map(layout.UNDO)
    return dict(found["entries"]) if found.get("rollout") == rollout else {}


def _remember(ledger: Ledger, rollout: str, entries: Sequence[Entry]) -> None:
    paths = [entry["path"] for entry in entries if entry["kind"] in ("file", "link", "absent")]
    # What an interrupted run remembered is older than what is here now, and wins.
    kept = {**{path: _as_it_is(Path(path)) for path in paths}, **_journal(rollout)}
    ledger.claim(layout.UNDO)
    journal = {"format": JOURNAL_FORMAT, "rollout": rollout, "entries": kept}
    host.write(layout.UNDO, json.dumps(journal), 0o600)


def environment_to_go_back_to() -> str | None:
    link = host.read_map(layout.UNDO).get("entries", {}).get(layout.CURRENT, {})
    return Path(link["target"]).name if "target" in link else None


def restore(ledger: Ledger, journal: str) -> None:
    """Put back the files, and with them the units and the firewall's rules."""
    entries = list(_journal(journal).values())
    for unit, entry in _units_among(entries).items():
        if entry["kind"] == "absent":
            services.disable([unit])
    write(ledger, entries)
    for unit, entry in _units_among(entries).items():
        if entry["kind"] == "file":
            services.systemctl("enable", unit)
    if ledger.owns(layout.FIREWALL_UNIT) and os.path.lexists(layout.FIREWALL_UNIT):
        services.systemctl("reload-or-restart", layout.FIREWALL_SERVICE)
