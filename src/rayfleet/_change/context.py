"""What every feature is given to plan with."""

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any, TypeVar

from rayfleet._change.request import Request
from rayfleet._declare.spec import Fleet
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.cluster import Cluster
from rayfleet._host.wire.records import Record
from rayfleet._observe import kept
from rayfleet._observe.host import Host, Hosts
from rayfleet._observe.placement import Placement
from rayfleet._packages.supply import Supply

T = TypeVar("T")


@frozen
class Context:
    fleet: Fleet
    request: Request
    hosts: Hosts
    """All that answered: those of the run, and the heads."""
    placements: Mapping[str, Placement]
    """The hosts of the run that are to have a node, the head first."""
    head_to_be: Record
    supply: Supply
    is_idle: Callable[[str], bool]
    """Whether a node is known to have no work that a restart would end. It asks the head."""
    work: Callable[[], Cluster | None]
    """What runs on the cluster, or None if that is unknown. It asks the head too."""
    _worked_out: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def head(self) -> Host:
        return self.hosts[self.fleet.head]

    @property
    def keepers(self) -> list[Host]:
        """The heads on which this run keeps the cluster's files."""
        return kept.keepers(self.fleet, self.hosts, self.placements)

    @property
    def places_all(self) -> bool:
        """Whether every host of the cluster is to have a node, and is in this run."""
        return len(self.placements) == len(self.fleet.members)

    def newest(self, path: str) -> Host:
        """The head with the latest copy of a file."""
        return kept.newest(path, self.fleet, self.hosts)

    def once(self, work_out: Callable[["Context"], T]) -> T:
        """Returns `work_out(self)`, which is called only the first time in a plan."""
        if work_out not in self._worked_out:
            self._worked_out[work_out] = work_out(self)
        value: T = self._worked_out[work_out]
        return value
