"""One job, as the heads remember it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from rayfleet._host.frozen import frozen
from rayfleet._host.wire.records import Stored

State = Literal["pending", "running", "succeeded", "failed", "stopped", "ended", "lost"]
SUBMITTER = "rayfleet_submitter"
"""The key in a job's metadata that has the login."""


@frozen
class JobRecord(Stored):
    id: str
    kind: Literal["submitted", "driver", "scheduled"]
    state: State
    """Ray does not know how a driver ended. A job is lost if the cluster has forgotten it."""
    started: float
    ended: float | None = None
    submitter: str | None = None
    app: str | None = None
    host: str | None = None
    command: str = ""
    message: str = ""
    exit_code: int | None = None
    log_is_whole: bool = False
    """No more of its log is to be had."""

    @property
    def key(self) -> str:
        """Names it for good, since ids are used again."""
        return f"{self.id}@{self.started:.3f}"

    @property
    def progress(self) -> tuple[bool, bool, bool, bool]:
        """Of two copies, the one with more of this is the later."""
        has_ended = self.ended is not None
        is_certain = has_ended and self.state != "lost"
        return is_certain, has_ended, self.log_is_whole, self.state != "pending"

    def lost(self, now: float) -> JobRecord:
        message = "It was running when the cluster restarted or its leader changed."
        return replace(self, state="lost", ended=now, message=message, log_is_whole=True)


def merged(copies: Iterable[JobRecord]) -> list[JobRecord]:
    """The latest copy of each job, with the last to start first."""
    latest = {job.key: job for job in sorted(copies, key=lambda job: job.progress)}
    return sorted(latest.values(), key=lambda job: job.started, reverse=True)
