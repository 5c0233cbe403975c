"""The calls that read a head's archive of jobs. They change nothing."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rayfleet._host.frozen import frozen
from rayfleet._host.jobs.archive import Archive
from rayfleet._host.jobs.record import JobRecord, merged
from rayfleet._host.system import disk
from rayfleet._host.system.programs import HostError
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call

_WAIT_SECONDS = 10
_LOG_IN_A_BACKUP, _LOGS_IN_A_BACKUP = 256 << 10, 16 << 20


@contextmanager
def _archive() -> Iterator[Archive]:
    """Root reads as the service's user, whose folder this is."""
    as_owner = disk.as_service() if disk.exists(layout.JOB_ARCHIVE) else nullcontext()
    try:
        with as_owner, Archive.for_reading() as archive:
            yield archive
    except sqlite3.Error as error:
        raise HostError(f"{layout.JOB_ARCHIVE} cannot be read: {error}") from None


def for_a_backup() -> str:
    with _archive() as archive:
        return archive.summary(_LOG_IN_A_BACKUP, _LOGS_IN_A_BACKUP).to_json()


@frozen
class ReadJobs(Call[Sequence[JobRecord]]):
    def run(self) -> Sequence[JobRecord]:
        with _archive() as archive:
            return archive.jobs()


@frozen
class JobLog:
    job: JobRecord | None
    """None if this head knows no such job."""
    text: str = ""
    size: int = 0

    @property
    def rank(self) -> tuple[float, int]:
        """Of several heads' copies, the best has the latest job of that id, and most of its log."""
        return self.job.started if self.job else 0, self.size


@frozen
class ReadJobLog(Call[JobLog]):
    """Of the latest job with this id."""

    id: str
    after: int | None = None
    """With an offset, this waits some seconds for what follows it."""

    def run(self) -> JobLog:
        deadline = time.monotonic() + _WAIT_SECONDS
        with _archive() as archive:
            job = next((job for job in merged(archive.jobs()) if job.id == self.id), None)
            while job:
                size = archive.log_size(job.key)
                is_over = job.log_is_whole or time.monotonic() > deadline
                if self.after is None or size > self.after or is_over:
                    log = archive.log(job.key, self.after or 0, size)
                    return JobLog(job, log.decode(errors="replace"), size)
                time.sleep(1)
                job = archive.get(job.key)
        return JobLog(None)
