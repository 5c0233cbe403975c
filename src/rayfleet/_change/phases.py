"""What a rollout is made of."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from enum import Enum, IntEnum, auto

from rayfleet._findings import Finding
from rayfleet._host.frozen import frozen
from rayfleet._host.node.actions import Start
from rayfleet._host.wire.messages import Action

ASKED_FOR = "a restart was asked for"


class Disruption(IntEnum):
    NONE = auto()
    LIVE = auto()
    """Running work sees the change, and carries on."""
    HEAD = auto()
    """One of several heads hands over the lead if it has it, and starts afresh as a standby."""
    NODE = auto()
    """The host's node starts afresh."""
    CLUSTER = auto()
    """All nodes stop before any starts, since old and new cannot be in one cluster."""


class Stage(Enum):
    """When a change is made."""

    PREPARE = auto()
    """First, beside the running node."""
    ISSUE = auto()
    """Then on the head, for the other hosts."""
    ADMIT = auto()
    """Before any node starts."""
    LEAVE = auto()
    """The node leaves the cluster."""
    SWITCH = auto()
    """At the host's turn, before its node starts."""
    FOLLOW = auto()
    """At the host's turn, after that."""
    COMMIT = auto()
    """On the head, as soon as there is no going back."""
    FINISH = auto()
    """On the head, when all nodes are as they should be."""
    ANNOUNCE = auto()
    """Then each host learns which files it is to have."""
    SEND = auto()
    """The controller sends each new version to one host, which passes it on."""
    RECEIVE = auto()
    """Each host waits until it has its files."""
    APPS = auto()
    """Then, since every node has the apps' sources and files."""
    PUBLISH = auto()
    """Once the apps are healthy: new work gets what they have proved."""
    TIDY = auto()
    """Last, when nothing needs what is removed."""


@frozen
class Change:
    """One difference between a host and the inventory. The host keeps its undo in a journal."""

    host: str
    reason: str
    """In the user's words. Empty for a further part of a change that has been told."""
    actions: Sequence[Action] = ()
    stage: Stage = Stage.SWITCH
    disruption: Disruption = Disruption.NONE
    ends: Sequence[str] = ()
    """The work that it ends on purpose, in the user's words. No guard refuses that."""


@frozen
class Outage:
    """The nodes that go down, and so what work is at stake."""

    hosts: Collection[str] = ()
    everything: bool = False
    """All nodes go with them."""
    forgets: bool = False
    """The head's state goes too."""
    returns: bool = True
    """They start again in this run."""

    def __bool__(self) -> bool:
        return self.everything or bool(self.hosts)


class Gate(Enum):
    """What must hold of a phase's nodes before the next phase begins."""

    OPEN = auto()
    AS_DECLARED = auto()
    ALIVE = auto()
    GONE = auto()
    APPS_HEALTHY = auto()
    LED = auto()
    """One of them leads."""


class OnFailure(Enum):
    STOP = auto()
    GO_BACK = auto()


@frozen
class Phase:
    title: str
    work: Mapping[str, Sequence[Action]]
    """By host. The hosts work at the same time."""
    reasons: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ends: Sequence[str] = ()
    """The work that its changes end on purpose."""
    outage: Outage = field(default_factory=Outage)
    guard: Outage = field(default_factory=Outage)
    """An outage that is weighed again before this begins, since work may have started."""
    gate: Gate = Gate.OPEN
    gated: Sequence[str] = ()
    """The hosts that the gate is about."""
    services: Sequence[str] = ()
    """What was steady before and must be so again, by name, such as a Serve app."""
    on_failure: OnFailure = OnFailure.STOP
    dispensable: Collection[str] = ()
    """Hosts whose failure leaves them out of the later phases, while the others go on."""

    @property
    def starts(self) -> list[str]:
        """The hosts whose nodes it starts."""
        return [host for host, work in self.work.items() if any(isinstance(a, Start) for a in work)]


@frozen
class Rollout:
    phases: Sequence[Phase]
    way_back: Sequence[Phase] = ()
    previous: str | None = None
    """The version of Ray that the way back leads to."""
    warnings: Sequence[Finding] = ()
    is_partial: bool = False
    """The rest can be planned only once these phases are done."""
