"""history.json: the runs that changed something. Every head has a copy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.records import Stored

RUNS_KEPT = 500


@frozen
class Run:
    id: str
    number: int
    """One more than that of the run before, since controllers' clocks may differ."""
    who: str
    playbook: str
    started: float
    commit: str | None = None
    """That of the inventory's checkout. None if the inventory is not in git."""
    edited: bool = False
    applies: bool = True
    """Whether it made hosts match the inventory, as against stopping or rebooting them."""
    reasons: Sequence[str] = ()
    ended: float | None = None
    outcome: str | None = None
    """None until it has ended."""


def _progress(run: Run) -> tuple[bool, bool]:
    """Ranks copies of one run. One that was interrupted has an outcome, but no time for its end."""
    return run.ended is not None, run.outcome is not None


@frozen
class History(Stored):
    runs: Sequence[Run] = ()
    """The oldest first."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """For each thing that is declared, such as `app ingest`, who first applied it and when."""

    @classmethod
    def load(cls) -> History:
        """This host's. It is empty if the file is missing or damaged."""
        data = disk.read_map(layout.HISTORY)
        with suppress(KeyError, TypeError, ValueError):
            return cls([Run(**run) for run in data["runs"]], dict(data["origins"]))
        return cls()

    @classmethod
    def merged(cls, copies: Iterable[History]) -> History:
        """All that any copy has. Of two that are as far along, the later one wins."""
        ordered = sorted(copies, key=lambda copy: copy.runs[-1].number if copy.runs else 0)
        runs: dict[str, Run] = {}
        for run in (run for copy in ordered for run in copy.runs):
            runs[run.id] = max(run, runs.get(run.id, run), key=_progress)
        kept = sorted(runs.values(), key=lambda run: (run.number, run.started))[-RUNS_KEPT:]
        return cls(kept, ordered[-1].origins if ordered else {})

    @property
    def last_from_git(self) -> Run | None:
        """The latest run that applied a checkout."""
        return next((run for run in reversed(self.runs) if run.applies and run.commit), None)
