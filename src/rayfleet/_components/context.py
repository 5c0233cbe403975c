"""What every component is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from rayfleet._declare.spec import Fleet
from rayfleet._packages.supply import Supply
from rayfleet._plan.observed import Host
from rayfleet._plan.placement import Placement
from rayfleet._plan.stored import Record
from rayfleet._plan.survey import newest
from rayfleet._rollout.values import Request
from rayfleet._verify.live import Cluster


@dataclass(frozen=True)
class Context:
    fleet: Fleet
    request: Request
    hosts: Mapping[str, Host]
    """All that answered: those of the run, and the heads."""
    placements: Mapping[str, Placement]
    """The hosts of the run that are to have a node, the head first."""
    head_to_be: Record
    supply: Supply
    is_idle: Callable[[str], bool]
    """Whether a node is known to have no work that a restart would end. It asks the head."""
    work: Callable[[], Cluster | None]
    """What runs on the cluster, or None if that is unknown. It asks the head too."""

    @property
    def head(self) -> Host:
        return self.hosts[self.fleet.head]

    @property
    def keepers(self) -> list[Host]:
        """The heads on which this run can keep the cluster's files."""
        names = (n for n in self.fleet.heads if n == self.fleet.head or n in self.placements)
        return [self.hosts[name] for name in names]

    def newest(self, path: str) -> Host:
        return newest(path, self.fleet, self.hosts)
