"""Which nodes start, and when the turn of each comes."""

from collections.abc import Sequence
from typing import Self

from rayfleet._change.phases import Disruption
from rayfleet._change.succession import Succession
from rayfleet._declare.spec import Fleet
from rayfleet._host.frozen import frozen
from rayfleet._host.node.actions import Start
from rayfleet._observe.host import Hosts
from rayfleet._rollout.changes_by_stage import ChangesByStage, Starts


@frozen
class Turns:
    together: bool
    """All nodes stop before any starts."""
    starts: Starts
    running: frozenset[str]
    """The hosts among those that start whose nodes are up now."""
    first: Sequence[str]
    """The hosts that switch at once: a single head, and all that need no turn of their own."""
    in_batches: Sequence[str]
    """The running workers that restart."""
    one_by_one: Sequence[str]
    """Those of several heads that restart, the leader last."""

    @classmethod
    def of(
        cls,
        todo: ChangesByStage,
        nodes: Sequence[str],
        fleet: Fleet,
        hosts: Hosts,
        succession: Succession,
    ) -> Self:
        together = bool(todo.reach(Disruption.CLUSTER))
        starts = {name: [Start()] for name in nodes if together or name in todo.restarting}
        running = frozenset(name for name in starts if hosts[name].unit().active)
        if together:
            return cls(together, starts, running, nodes, (), ())
        heads = succession.turns(running | todo.only(Disruption.HEAD))
        later = set(heads) | (running if fleet.settings.failover else running - {fleet.head})
        first = [name for name in nodes if name not in later]
        workers = [name for name in nodes if name in later and name not in heads]
        return cls(together, starts, running, first, workers, heads)

    @property
    def some_come_later(self) -> bool:
        return bool(self.in_batches or self.one_by_one)
