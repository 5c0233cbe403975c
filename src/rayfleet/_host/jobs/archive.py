"""The SQLite file in which a head keeps jobs and their logs, within bounds of age and size.

Each row has a serial number that grows with every write, so another head can ask for what is new.
A log is rows of bytes by their offset. They may overlap after a failover, and a long log has a gap.
"""

from __future__ import annotations

import secrets
import sqlite3
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from rayfleet._host.frozen import frozen
from rayfleet._host.jobs.record import JobRecord
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.records import FORMAT, Stored

DAYS_KEPT = 30
JOBS_KEPT = 5000
BYTES_KEPT = 512 << 20
LOG_START, LOG_END = 1 << 20, 7 << 20  # what is kept of one log
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS rows (
        serial INTEGER PRIMARY KEY AUTOINCREMENT,
        job TEXT, start INTEGER, size INTEGER, data BLOB, UNIQUE (job, start)
    );
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value);
    PRAGMA user_version = {FORMAT};
"""
_RECORD = -1  # the `start` of the row that holds a job's record


@frozen
class Excerpt(Stored):
    """Part of an archive, for another head or a backup."""

    records: Sequence[str] = ()
    logs: Sequence[tuple[str, int, str]] = ()
    """A job's key, an offset, and bytes in Base64."""
    last_serial: int = 0


class Archive:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    @classmethod
    @contextmanager
    def opened(cls) -> Iterator[Archive]:
        """For the service's user to write. It is made if there is none."""
        disk.at(layout.JOBS).mkdir(exist_ok=True)
        with closing(sqlite3.connect(disk.at(layout.JOB_ARCHIVE), timeout=30)) as connection:
            connection.executescript(_SCHEMA)
            yield cls(connection)

    @classmethod
    @contextmanager
    def for_reading(cls) -> Iterator[Archive]:
        """An empty one if there is none."""
        exists = disk.exists(layout.JOB_ARCHIVE)
        uri = f"{disk.at(layout.JOB_ARCHIVE).as_uri()}?mode=rw" if exists else "file::memory:"
        with closing(sqlite3.connect(uri, timeout=10, uri=True)) as connection:
            if not exists:
                connection.executescript(_SCHEMA)
            yield cls(connection)

    # Records

    def jobs(self, most: int = -1) -> list[JobRecord]:
        """The last to change first."""
        query = "SELECT data FROM rows WHERE start = ? ORDER BY serial DESC LIMIT ?"
        rows = self._db.execute(query, (_RECORD, most)).fetchall()
        return [job for (text,) in rows if (job := JobRecord.read(text))]

    def get(self, key: str) -> JobRecord | None:
        query = "SELECT data FROM rows WHERE job = ? AND start = ?"
        row = self._db.execute(query, (key, _RECORD)).fetchone()
        return JobRecord.read(row[0]) if row else None

    def save(self, *jobs: JobRecord) -> None:
        """Keeps those that are news."""
        with self._db:
            for job in jobs:
                known = self.get(job.key)
                if not known or (job != known and job.progress >= known.progress):
                    self._put(job.key, _RECORD, job.to_json())

    # Logs

    def append(self, key: str, start: int, data: bytes) -> None:
        """Adds to a log, unless that would take the room that the node needs."""
        if disk.free_bytes(layout.JOBS) < 2 * layout.ROOM_TO_RUN:
            return
        with self._db:
            self._put(key, start, data)
            middle = (key, LOG_START, start + len(data) - LOG_END)
            self._db.execute("DELETE FROM rows WHERE job = ? AND start BETWEEN ? AND ?", middle)

    def log_size(self, key: str) -> int:
        query = "SELECT MAX(start + size) FROM rows WHERE job = ? AND start >= 0"
        return self._db.execute(query, (key,)).fetchone()[0] or 0

    def log(self, key: str, start: int, end: int) -> bytes:
        """The rows between those offsets, with a line in the place of each gap."""
        query = """
            SELECT start, data FROM rows
            WHERE job = ? AND start >= 0 AND start + size > ? AND start < ?
        """
        parts, at = [], start
        for offset, data in sorted(self._db.execute(query, (key, start, end))):
            if offset > at:
                parts.append(f"\n[{offset - at} bytes of this log are not kept]\n".encode())
            parts.append(data[max(0, at - offset) :])
            at = max(at, offset + len(data))
        return b"".join(parts)

    def _put(self, key: str, start: int, data: str | bytes) -> None:
        query = "REPLACE INTO rows (job, start, size, data) VALUES (?, ?, ?, ?)"
        self._db.execute(query, (key, start, len(data), data))

    # Bounds

    def prune(self) -> None:
        """Drops the ended jobs that are too old or too many, and then the oldest logs."""
        query = "SELECT job, SUM(size) FROM rows WHERE start >= 0 GROUP BY job"
        sizes, oldest = dict(self._db.execute(query)), time.time() - DAYS_KEPT * 86400
        jobs = sorted(self.jobs(), key=lambda job: job.ended or float("inf"), reverse=True)
        total = 0
        with self._db:
            for place, job in enumerate(jobs):
                total += sizes.get(job.key, 0)
                if job.ended and (job.ended < oldest or place >= JOBS_KEPT):
                    self._db.execute("DELETE FROM rows WHERE job = ?", (job.key,))
                elif total > BYTES_KEPT and job.key in sizes:
                    self._db.execute("DELETE FROM rows WHERE job = ? AND start >= 0", (job.key,))

    # Copies

    @property
    def name(self) -> str:
        """Tells this archive from any other, also from an earlier one on the same host."""
        if not (name := self.recall("name")):
            self.remember("name", name := secrets.token_hex(8))
        return str(name)

    def recall(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return str(row[0]) if row else None

    def remember(self, name: str, value: object) -> None:
        with self._db:
            self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, value))

    def since(self, serial: int, most_bytes: int) -> Excerpt:
        """The next rows after that one."""
        query = "SELECT serial, job, start, data FROM rows WHERE serial > ? ORDER BY serial"
        records, logs, size = [], [], 0
        with closing(self._db.execute(query, (serial,))) as rows:
            for number, key, start, data in rows:
                if start == _RECORD:
                    records.append(data)
                else:
                    logs.append((key, start, b64encode(data).decode()))
                serial, size = number, size + len(data)
                if size >= most_bytes:
                    break
        return Excerpt(records, logs, serial)

    def summary(self, bytes_each: int, most_bytes: int) -> Excerpt:
        """Every record, and the ends of as many of the latest logs as fit."""
        jobs, logs = self.jobs(), []
        for job in jobs:
            end = self.log_size(job.key)
            start = max(0, end - bytes_each)
            if most_bytes > 0 and (data := self.log(job.key, start, end)):
                logs.append((job.key, start, b64encode(data).decode()))
                most_bytes -= len(data)
        return Excerpt([job.to_json() for job in jobs], logs)

    def take_in(self, excerpt: Excerpt) -> None:
        self.save(*filter(None, map(JobRecord.read, excerpt.records)))
        for key, start, encoded in excerpt.logs:
            data = b64decode(encoded)
            if self.log(key, start, start + len(data))[: len(data)] != data:
                self.append(key, start, data)
