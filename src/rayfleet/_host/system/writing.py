"""The actions that write files, with a journal of what they replace, and that put it back."""

from __future__ import annotations

import stat
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from rayfleet._host.frozen import frozen
from rayfleet._host.importing import bytecode_of
from rayfleet._host.system import disk, programs, services
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.wire import layout, records
from rayfleet._host.wire.entry import Entry
from rayfleet._host.wire.messages import Action


@frozen
class Write(Action):
    """Makes each path as its entry says."""

    entries: Sequence[Entry]
    journal: str | None = None
    """With the id of a rollout, the host keeps what this replaces, for `Restore`."""

    def undoable(self, journal: str) -> Write:
        return replace(self, journal=journal)

    def run(self, ledger: Ledger) -> None:
        if self.journal:
            _remember(ledger, self.journal, self.entries)
        for entry in self.entries:
            _KINDS[entry.kind](ledger, entry)
        if any(entry.path.startswith(f"{layout.UNITS}/") for entry in self.entries):
            services.systemctl("daemon-reload")


@frozen
class Restore(Action):
    """Puts back what a rollout replaced, and with that the units and the firewall's rules."""

    journal: str

    def run(self, ledger: Ledger) -> None:
        entries = list(_journal(self.journal).values())
        units = {Path(e.path).name: e.kind for e in entries if _is_unit(e.path)}
        services.Disable([unit for unit, kind in units.items() if kind == "absent"]).run(ledger)
        Write(entries).run(ledger)
        if returning := [unit for unit, kind in units.items() if kind == "file"]:
            services.systemctl("enable", *returning)
        if ledger.owns(layout.FIREWALL_UNIT) and disk.exists(layout.FIREWALL_UNIT):
            services.systemctl("reload-or-restart", layout.FIREWALL_SERVICE)


@frozen
class InstallCode(Action):
    """Keeps the archive that this action came in, for the daemons to run from, and its bytecode."""

    def run(self, ledger: Ledger) -> None:
        archive = programs.ARCHIVE.read_bytes()
        for path, content in ((layout.BYTECODE, bytecode_of(archive)), (layout.CODE, archive)):
            ledger.claim(path)
            disk.write(path, content, 0o644)


def environment_to_go_back_to() -> str | None:
    link = disk.read_map(layout.UNDO).get("entries", {}).get(layout.CURRENT, {})
    return Path(link["target"]).name if link.get("target") else None


def _file(ledger: Ledger, entry: Entry) -> None:
    if disk.read_text(entry.path) == entry.content and not ledger.owns(entry.path):
        ledger.borrow(entry.path)
    else:
        ledger.claim(entry.path, take_over=entry.take_over)
    disk.write(entry.path, entry.content or "", entry.mode, entry.owner, entry.group)


def _folder(ledger: Ledger, entry: Entry) -> None:
    ledger.make_folders(Path(entry.path))
    ledger.borrow(entry.path)
    disk.give(entry.path, entry.owner, entry.group)
    disk.at(entry.path).chmod(entry.mode)


def _link(ledger: Ledger, entry: Entry) -> None:
    if not entry.target or not disk.exists(entry.target):
        raise HostError(f"another run removed {entry.target}; run this one again")
    ledger.claim(entry.path)
    disk.link(entry.path, entry.target)


def _reserved(ledger: Ledger, entry: Entry) -> None:
    ledger.claim(entry.path)


def _absent(ledger: Ledger, entry: Entry) -> None:
    ledger.remove([entry.path])
    if (folder := str(Path(entry.path).parent)) in ledger.folders:
        disk.remove_if_empty(folder)


_KINDS = {"file": _file, "folder": _folder, "link": _link, "reserved": _reserved, "absent": _absent}


def _is_unit(path: str) -> bool:
    return str(Path(path).parent) == layout.UNITS


def _as_it_is(path: str) -> Entry:
    found = disk.at(path)
    if found.is_symlink():
        return Entry(path, "link", target=str(found.readlink()))
    if not found.exists():
        return Entry(path, "absent")
    mode, group = stat.S_IMODE(found.stat().st_mode), disk.owners(path)[1]
    return Entry(path, content=disk.read_text(path), mode=mode, group=group or "root")


def _journal(rollout: str) -> dict[str, Entry]:
    """What that rollout has replaced. A journal with no id may be a finished upgrade's."""
    found = disk.read_map(layout.UNDO)
    if found.get("rollout") != rollout:
        return {}
    return {path: Entry(**entry) for path, entry in found["entries"].items()}


def _remember(ledger: Ledger, rollout: str, entries: Sequence[Entry]) -> None:
    paths = [entry.path for entry in entries if entry.kind in ("file", "link", "absent")]
    # What an interrupted run remembered is older than what is here now, and wins.
    kept = {path: _as_it_is(path) for path in paths} | _journal(rollout)
    ledger.claim(layout.UNDO)
    as_maps = {path: asdict(entry) for path, entry in kept.items()}
    disk.write(layout.UNDO, records.to_json(rollout=rollout, entries=as_maps), 0o600)
