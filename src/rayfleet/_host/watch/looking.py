"""One look at the cluster and at this head's records. It needs Ray, and does not need root."""

from __future__ import annotations

import gc
import os
import signal
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from importlib import import_module
from typing import Any

from rayfleet._host.calls.read_cluster import IMPATIENT, ReadCluster
from rayfleet._host.frozen import frozen
from rayfleet._host.in_ray import gcs
from rayfleet._host.in_ray.reader import ReadGcs
from rayfleet._host.jobs.archive import Archive
from rayfleet._host.jobs.record import JobRecord, merged
from rayfleet._host.runs.history import Run
from rayfleet._host.runs.lease import FindRuns, Lease, latest_first
from rayfleet._host.system import disk, network
from rayfleet._host.wire import layout, messages
from rayfleet._host.wire.cluster import Cluster, NoAnswer
from rayfleet._host.wire.records import Stored

LOOK_SECONDS = 20
_MOST_JOBS, _MOST_RUNS = 200, 10
_NAMESPACE, _KEY = b"rayfleet-watch", b"memory"


@frozen
class Memory(Stored):
    """What the watcher has told, which the heads share so that a new leader does not repeat it."""

    serial: int = 0
    faults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    leader: str | None = None
    run: str | None = None
    """The id of the last run that has been taken into account."""
    jobs: Mapping[str, float] = field(default_factory=dict)
    """When each of the failed jobs ended that were told lately."""
    since: float | None = None
    """Jobs that ended before this are not told."""
    outbox: Sequence[Mapping[str, Any]] = ()
    events: Sequence[Sequence[Any]] = ()
    """Pairs of a time and a line, the oldest first."""


@frozen
class Snapshot:
    head: str
    found: Cluster | NoAnswer
    jobs: Sequence[JobRecord] = ()
    runs: Sequence[Run] = ()
    lease: Lease | None = None
    memory: Memory = field(default_factory=Memory)
    """The later of the one that was given and the one in the GCS."""


def import_ray() -> None:
    """Imports what a look needs, so that forks of this process have it at once."""
    os.environ.update(IMPATIENT)
    for name in ("_private.state", "core.generated.autoscaler_pb2", "core.generated.gcs_pb2"):
        import_module(f"ray.{name}")
    gc.freeze()


def look(own: Memory) -> Snapshot:
    """Ray ends a process whose GCS has gone, so this is for one that ends soon anyway."""
    found = _ReadHere().run()
    if isinstance(found, Cluster):
        # Only root can read the head's own copies.
        noted = {host: note.certificate for host, note in found.notes.items() if note.certificate}
        found, own = replace(found, certificates=noted), _shared(own)
    return replace(with_the_records(found), memory=own)


def with_the_records(found: Cluster | NoAnswer) -> Snapshot:
    jobs = []
    with suppress(sqlite3.Error), Archive.for_reading() as archive:
        jobs = merged(archive.jobs(_MOST_JOBS))
    runs, name = FindRuns(in_full=True).run(), disk.read_map(layout.RECORD).get("name", "")
    return Snapshot(name, found, jobs, latest_first([runs])[:_MOST_RUNS], runs.lease)


def _shared(own: Memory) -> Memory:
    client = gcs.connect(os.environ["RAY_ADDRESS"])
    text = client.internal_kv_get(_KEY, _NAMESPACE, 5) or b""
    theirs = Memory.read(text.decode()) or Memory()
    if own.serial <= theirs.serial:
        return theirs
    client.internal_kv_put(_KEY, own.to_json().encode(), True, _NAMESPACE, 5)
    return own


class _ReadHere(ReadCluster):
    """In this very process, which has Ray already."""

    def _ask(self, ip: str, port: int) -> Cluster | NoAnswer:
        if (answer := network.knock(ip, port).answer) != "open":
            return NoAnswer(f"nothing answers at {ip}:{port}", no_gcs=answer == "closed")
        return ReadGcs(f"{ip}:{port}", False, (), 0, True).run()


def main(_: list[str]) -> int:
    """Prints one look, for `rayfleet connect`."""
    signal.alarm(LOOK_SECONDS)
    import_ray()
    print("\n" + messages.encode(look(Memory())))
    return 0
