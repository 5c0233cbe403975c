"""What an outage puts at stake, and what it ends."""

from collections.abc import Mapping, Sequence

from rayfleet._change.phases import Outage
from rayfleet._declare.spec import Fleet
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.cluster import Cluster, Node


@frozen
class Loss:
    """One job, actor or replica that an outage ends."""

    words: str
    for_good: bool = False
    is_job: bool = False


@frozen
class Stakes:
    """An outage, and the work that it meets."""

    fleet: Fleet
    work: Cluster
    outage: Outage
    down: Mapping[str, Node]
    """The live nodes that it stops, by id."""
    staying: Sequence[Node]
    stops_head: bool
