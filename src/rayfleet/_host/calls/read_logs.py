"""Returns the latest lines of a node's or an app's logs on this host. Changes nothing."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, programs, services
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call

_WAIT = 5
_MOST_BYTES = 1 << 20
_MOST_FILES = 40
_CURSOR = "-- cursor: "


def _journal(units: list[str], cursor: dict[str, Any], count: int) -> list[str]:
    where = f"--after-cursor={cursor['journal']}" if cursor.get("journal") else f"--lines={count}"
    options = ("--quiet", "--output=short-iso", "--no-hostname", "--show-cursor", where)
    chosen = (f"--unit={unit}" for unit in units)
    lines = programs.run(
        "journalctl", *options, *chosen, accept=(0, 1)
    ).splitlines()  # 1: it has none
    if lines and lines[-1].startswith(_CURSOR):
        cursor["journal"] = lines.pop().removeprefix(_CURSOR)
    return lines


def _replica_logs(app: str) -> Iterator[tuple[str, Path]]:
    """The logs of an app's replicas, with their deployments, oldest first."""
    # Ray names the actor at the top of the file.
    mark, found = f":actor_name:ServeReplica:{app}:", []
    for temp in (layout.TEMP, layout.HEAD_TEMP):
        for path in Path(temp).glob("session_latest/logs/worker-*"):
            with suppress(OSError), path.open(errors="replace") as file:
                if deployment := file.read(4096).partition(mark)[2].partition("\n")[0]:
                    found.append((path.stat().st_mtime, deployment, path))
    yield from ((deployment, path) for _, deployment, path in sorted(found)[-_MOST_FILES:])


def _rest_of(path: Path, cursor: dict[str, Any]) -> list[str]:
    size, seen = path.stat().st_size, cursor.get(str(path), 0)
    with path.open("rb") as file:
        start = file.seek(max(seen if seen <= size else 0, size - _MOST_BYTES))
        whole = b"".join(file.read().rpartition(b"\n")[:2])
    cursor[str(path)] = start + len(whole)
    lines = whole.decode(errors="replace").splitlines()
    return [
        line for line in lines if not line.startswith((":job_id:", ":actor_name:", ":task_name:"))
    ]


def _read(app: str | None, count: int, cursor: dict[str, Any], *, follows: bool) -> list[str]:
    units = [layout.app_service(app)] if app else [layout.SERVICE, *services.daemons(Ledger.load())]
    lines, replicas = _journal(units, cursor, count), []
    if app and Path(layout.HOME).exists():
        with disk.as_service():
            for deployment, path in _replica_logs(app):
                replicas += [f"{deployment}: {line}" for line in _rest_of(path, cursor)]
    return lines + (replicas if follows else replicas[::-1][:count][::-1])


@frozen
class Lines:
    lines: Sequence[str]
    cursor: Mapping[str, Any]
    """Where each log was left, to go on from."""


@frozen
class ReadLogs(Call[Lines]):
    """With a cursor, waits some seconds for lines that follow it."""

    app: str | None
    count: int
    cursor: Mapping[str, Any] | None = None

    def run(self) -> Lines:
        follows, cursor = self.cursor is not None, dict(self.cursor or {})
        deadline = time.monotonic() + _WAIT
        while True:
            found = _read(self.app, self.count, cursor, follows=follows)
            if found or not follows or time.monotonic() > deadline:
                return Lines(found, cursor)
            time.sleep(0.5)
