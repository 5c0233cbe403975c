"""What the steps of a run hand each other. The task files ask for some of these by name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from rayfleet._ansible.store import FOR_TASKS, ForTasks, HostSet, Slot
from rayfleet._change.phases import Rollout
from rayfleet._change.request import Request
from rayfleet._declare.spec import Fleet
from rayfleet._host.calls.apply import Outcome
from rayfleet._host.calls.observe import Observe
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.messages import Action
from rayfleet._host.wire.observation import Examination
from rayfleet._observe.host import Host
from rayfleet._report import Report
from rayfleet._rollout.guard import Circumstances
from rayfleet._rollout.progress import Progress

Way = Literal["forward", "back"]
Diff = list[dict[str, str]]


@frozen
class Run:
    """A declared fleet, and what this run is to do with it."""

    fleet: Fleet
    request: Request


# From declaring
RUN = Slot[Run]("run")
QUESTIONS = Slot[Observe]("questions")
MAY_BE_OFF = HostSet("may-be-off")
CHANGES_IF_BARE = HostSet("changes-if-bare")

# From observing
OBSERVED = Slot[Host]("observed")
LOST = Slot[str]("lost")
"""Why a host did not answer."""
HEAD_RANK = Slot[tuple[bool, ...]]("head-rank")
HEAD_ADDRESS = Slot[str | None]("head-address")
KNOWN_TO_CHANGE = HostSet("known-to-change")
"""The hosts that `--check` has shown as changed already."""

# From planning
ROLLOUT = Slot[Rollout]("rollout")
CIRCUMSTANCES = Slot[Circumstances]("circumstances")
DIFF = Slot[Diff]("diff")
"""For each host that the run changes."""

# From the loop over phases
INVOLVED = HostSet("involved")
WAY = Slot[Way]("way")
PROGRESS: dict[Way, Slot[Progress]] = {"forward": Slot("forward"), "back": Slot("back")}
FLEET = Slot[Fleet]("fleet")
"""That of `RUN`, which loads a host only when it is looked at."""
DUE = Slot[Sequence[Action]]("due")
OUTCOME = Slot[Outcome]("outcome")

# From verifying
REPORT = Slot[Report]("report")
SUSPECT = HostSet("suspect")
HEAD_DOORS = Slot[Sequence[tuple[str, int]]]("head-doors")
EXAMINED = Slot[Examination]("examined")


def tell_tasks(**values: Any) -> None:
    """Sets these fields of what the task files see."""
    FOR_TASKS.put(replace(FOR_TASKS.get() or ForTasks(), **values))
