"""Keeps a running node's totals as they should be, and tells the head how the host is doing."""

from __future__ import annotations

import json
import os
import re
import shutil
import socket
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import copies
import layout
from checks import Checks
from housekeeping import checksum, read_map

NOTE_FORMAT = 1
_FLAGS = {"--num-cpus": "CPU", "--memory": "memory"}
_COPY = re.compile(r"[\w-]+/[\w-]+")
_REFRESH = 5  # seconds: with no node, only a fresh note shows that the host is still there


def offer_of(command: list[str]) -> dict[str, int]:
    """What `ray start` is told to offer, of all that can be resized."""
    flags = dict(word.partition("=")[::2] for word in command)
    sized = {name: int(flags[flag]) for flag, name in _FLAGS.items() if flag in flags}
    return {"CPU": os.cpu_count() or 1, **sized, **json.loads(flags.get("--resources", "{}"))}


def without(command: list[str], withdrawn: Collection[str]) -> list[str]:
    """So that work which waits for a resource cannot take it in the moment after the start."""
    if not withdrawn:
        return command
    offer = offer_of(command).items()
    custom = {name: n for name, n in offer if name not in (*withdrawn, *_FLAGS.values())}
    # Of two flags with one name, the last counts.
    return [*command, f"--resources={json.dumps(custom)}", *["--num-cpus=0"] * ("CPU" in withdrawn)]


def catch_up(client: Any) -> None:
    """Fetches the apps' copies that this host has missed, as by being off."""
    shelf = layout.SHELF.encode()
    for key in client.internal_kv_keys(b"", shelf, 3):
        if not Path(layout.copy(name := key.decode())).exists() and _COPY.fullmatch(name):
            print(f"fetching the copy {name}", flush=True)
            if packed := client.internal_kv_get(key, shelf, 120):
                copies.unpack(layout.COPIES, name, packed)


class Steward:
    def __init__(
        self, name: str, command: list[str], started: Mapping[str, Any], checks: Checks
    ) -> None:
        self._name, self._command, self._started, self._checks = name, command, started, checks
        self._totals = offer_of(without(command, checks.withdrawn))
        self._certificate = _certificate() if os.environ.get("RAY_USE_TLS") else None
        self._catch_up_at = 0.0
        self._noted: tuple[str, int] | None = None

    def tend(self, client: Any, node_id: str | None) -> None:
        if time.monotonic() > self._catch_up_at:
            self._catch_up_at = time.monotonic() + _REFRESH
            catch_up(client)
        note = {
            "format": NOTE_FORMAT,
            "node_id": node_id,
            "revision": self._started["revision"],
            "firewall_is_open": _firewall_is_open(),
            "shrinking": self._resize(client, node_id) if node_id else {},
            "given": sorted(
                {*self._totals, *["GPU"] * any(w.startswith("--num-gpus") for w in self._command)}
            ),
            "checks": self._checks.report(),
            "damaged": self._damaged(),
            "low_on_room": _low_on_room(),
            "certificate": self._certificate,
        }
        state = (json.dumps(note), 0 if node_id else int(time.time() / _REFRESH))
        if state != self._noted:
            text = json.dumps({**note, "time": time.time()}).encode()
            client.internal_kv_put(self._name.encode(), text, True, layout.NOTES.encode(), 3)
            self._noted = state

    def _resize(self, client: Any, node_id: str) -> dict[str, int]:
        """Returns the totals that were not reached: Ray shrinks no further than what is in use."""
        declared = offer_of(self._command) | read_map(layout.RESIZE).get("resources", {})
        wanted = dict.fromkeys(self._totals, 0) | declared
        wanted |= dict.fromkeys(self._checks.withdrawn, 0)
        if changes := {n: total for n, total in wanted.items() if self._totals.get(n, 0) != total}:
            reached = client.resize_raylet_resource_instances(node_id, changes, 3)
            self._totals.update({name: reached.get(name, 0) for name in changes})
        return {name: total for name, total in changes.items() if self._totals[name] > total}

    def _damaged(self) -> list[str]:
        """What the next start needs and would not find as it is now."""
        needed = (f"{layout.CURRENT}/bin/python", self._command[0], layout.CLIENT_ENV)
        damaged = [path for path in needed if not Path(path).exists()]
        if "ports" not in read_map(layout.RECORD):
            damaged.append(layout.RECORD)
        token = self._started["files"].get(layout.TOKEN)
        return damaged + [layout.TOKEN] * bool(token and token != checksum(layout.TOKEN))


def _certificate() -> str:
    """It follows the key in their file."""
    return "".join(Path(layout.NODE_PEM).read_text().partition("-----BEGIN CERTIFICATE")[1:])


def _firewall_is_open() -> bool:
    if Path(layout.FIREWALL_DROPIN).exists():
        with suppress(PermissionError), socket.socket(type=socket.SOCK_DGRAM) as canary:
            canary.sendto(b"", layout.CANARY)
            return True
    return False


def _low_on_room() -> dict[str, int]:
    """One folder for each disk, in whole MiB, or each byte of a log would make a new note."""
    folders = (read_map(layout.RECORD).get("spill_dir") or layout.TEMP, layout.TEMP, layout.HOME)
    disks = {path.stat().st_dev: path.resolve() for path in map(Path, folders) if path.exists()}
    room = {str(path): shutil.disk_usage(path).free >> 20 << 20 for path in disks.values()}
    return {folder: size for folder, size in room.items() if size < layout.ROOM_TO_RUN}
