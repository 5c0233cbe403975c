"""The lease, by which one run at a time changes the cluster.

It is a file in /run, so it needs no deployed host and no room on a disk, and it goes by the
host's own clock. A run that stops renewing it has lost it.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, field, replace
from typing import Optional

from rayfleet._host.frozen import frozen
from rayfleet._host.runs.history import History, Run
from rayfleet._host.system import disk
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.wire import layout, records
from rayfleet._host.wire.messages import Call

RENEWAL_SECONDS = 10
LEASE_SECONDS = 45


@frozen
class Lease:
    """The latest that a run took on this host, whether it still holds or not."""

    run: Run
    silence: float
    """Seconds since it was renewed."""

    @property
    def holds(self) -> bool:
        return self.run.outcome is None and self.silence < LEASE_SECONDS

    @classmethod
    def load(cls) -> Lease | None:
        data = disk.read_map(layout.LEASE)
        with suppress(KeyError, TypeError):
            return cls(Run(**data["run"]), time.monotonic() - data["renewed"])
        return None


@frozen
class Runs:
    """What a head knows of runs."""

    lease: Lease | None = None
    history: History = field(default_factory=History)
    ids: Sequence[str] = ()
    """Those of all the runs in its history."""


def latest_first(heads: Sequence[Runs]) -> list[Run]:
    """The runs that any of these heads knows of, each with an outcome."""
    holders = [head.lease.run for head in heads if head.lease and head.lease.holds]
    ids = {run.id for run in holders}
    runs = History.merged([History(holders), *(head.history for head in heads)]).runs
    return [
        replace(run, outcome=run.outcome or ("running" if run.id in ids else "interrupted"))
        for run in reversed(runs)
    ]


@frozen
class FindRuns(Call[Runs]):
    in_full: bool = False
    """Otherwise the history has only the runs that a plan needs."""

    def run(self) -> Runs:
        history = History.load()
        ids = [run.id for run in history.runs]
        if not self.in_full:
            needed = (history.last_from_git, *history.runs[-1:])
            history = replace(history, runs=[run for run in history.runs if run in needed])
        return Runs(Lease.load(), history, ids)


@frozen
class HoldLease(Call[Optional[Lease]]):
    """Takes or renews the lease, or with a run that has ended, gives it up.

    It answers with the other run's lease if there is one in the way, and then changes nothing.
    """

    changes_the_host = True

    holder: Run
    after: str | None
    """The run whose lease this one saw before it planned. A later one has outdated the plan."""
    news: History | None = None
    """What to add to the history, besides the run. With None, the history is left alone."""

    def run(self) -> Lease | None:
        with disk.locked(layout.LEASE_LOCK):
            other = Lease.load()
            is_others = other is not None and other.run.id != self.holder.id
            if other and is_others and (other.holds or other.run.id != self.after):
                return other
            text = records.to_json(run=asdict(self.holder), renewed=time.monotonic())
            disk.write(layout.LEASE, text, 0o644)
        if self.news:
            # A full disk, or a phase that is at work here, must not cost a run its lease.
            with suppress(OSError, HostError):
                _record(replace(self.news, runs=[*self.news.runs, self.holder]))
        return None


def _record(news: History) -> None:
    """Adds to the history, unless this host is bare: nothing may outlast an uninstall."""
    with disk.locked(layout.RUN_LOCK, wait=False):
        text = History.merged([History.load(), news]).to_json()
        if disk.exists(layout.MADE) and text != disk.read_text(layout.HISTORY):
            Ledger.load().claim(layout.HISTORY)
            disk.write(layout.HISTORY, text, 0o644)
