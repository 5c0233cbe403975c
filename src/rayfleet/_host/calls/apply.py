"""Carries out one host's actions of one phase, in one trip and under one lock."""

from __future__ import annotations

import tarfile
from collections.abc import Sequence

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.system.workbench import NotPassedOnError
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Answer, Call


@frozen
class Outcome:
    """What came of one host's actions in one phase."""

    answers: Sequence[Answer] = ()
    failure: str | None = None
    is_lost: bool = False
    """The host did not answer, so what it did is unknown."""
    was_not_passed_on: bool = False
    """It failed for want of a delivery from another host."""


@frozen
class Apply(Call[Outcome]):
    """Stops at the first action that fails, and returns what the others answered."""

    changes_the_host = True

    actions: Sequence[Action]

    def run(self) -> Outcome:
        answers: list[Answer] = []
        try:
            with disk.locked(layout.RUN_LOCK):
                ledger = Ledger.load()
                for action in self.actions:
                    if answer := action.run(ledger):
                        answers.append(answer)  # noqa: PERF401, as a failure must keep these
        except NotPassedOnError as error:
            return Outcome(answers, str(error), was_not_passed_on=True)
        except (HostError, OSError, tarfile.TarError) as error:
            return Outcome(answers, str(error))
        return Outcome(answers)
