"""What a feature is. Observing, planning, stopping and verifying are loops over all of them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import ClassVar

from rayfleet._change.context import Context
from rayfleet._change.losses import Loss, Stakes
from rayfleet._change.phases import Change, Phase, Rollout
from rayfleet._change.request import Request, Verb
from rayfleet._change.succession import Succession
from rayfleet._declare.spec import Fleet, NodeSpec, Settings
from rayfleet._findings import Finding
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.cluster import Actor, Cluster, NoAnswer
from rayfleet._host.wire.messages import Call
from rayfleet._observe.host import Host, Hosts
from rayfleet._observe.placement import Placement
from rayfleet._report import Report


class Layer(Enum):
    """When a unit stops as the whole cluster does: apps before the nodes, and the rest after."""

    APPS = auto()
    HEAD = auto()
    STORE = auto()


@frozen
class Look:
    """One reading of the live cluster, to be judged."""

    fleet: Fleet
    cluster: Cluster
    chosen: Collection[str]
    """The hosts to judge."""
    is_midway: bool = False
    """What is deployed only once all nodes are up is not due yet."""


class Feature:
    """One thing that rayfleet keeps on hosts. A subclass overrides only what it takes part in."""

    paths: ClassVar[Sequence[str]] = ()
    """All that it may put on a host, which every run looks at. A `*` stands for any name."""
    units: ClassVar[Mapping[str, Layer]] = {}
    """Those that do not stop along with the node. A `*` stands for any name."""
    verbs: ClassVar[Mapping[Verb, Callable[[Fleet, Request, Hosts], Rollout]]] = {}
    """The playbooks that it plans by itself."""

    # Observing

    def questions(self, node: NodeSpec, settings: Settings) -> Iterable[Call[object]]:
        """What else to ask a host. `Host.facts` has the answers."""
        return ()

    def amend(self, fleet: Fleet, hosts: Hosts) -> Fleet:
        """The fleet, with what the hosts remember of earlier runs."""
        return fleet

    # Refusing, before anything is changed

    def needed_paths(self, node: NodeSpec, host: Host, settings: Settings) -> Iterable[str]:
        """The paths that must not be someone else's on this host."""
        return ()

    def check_host(self, node: NodeSpec, host: Host) -> Iterable[Finding]:
        """What stands in the way on one host."""
        return ()

    def check_beside_head(self, host: Host, head: Host, settings: Settings) -> Iterable[Finding]:
        """What stands in the way on one host, given what the head has."""
        return ()

    def preflight(self, context: Context) -> Iterable[Finding]:
        """What stands in the way, once every node has its address and its Python."""
        return ()

    def remedy(self, refusals: Sequence[Finding], hosts: Hosts) -> Iterable[Change]:
        """Changes after which these refusals may be gone, so that planning can be tried again."""
        return ()

    def advise(self, refusal: Finding, hosts: Hosts) -> Finding:
        """The refusal, with a better hint if the hosts suggest one."""
        return refusal

    # Planning

    def differences(self, context: Context) -> Iterable[str]:
        """Reasons for all nodes to restart together, since old and new cannot mix."""
        return ()

    def retires(self, context: Context) -> Iterable[str]:
        """Checksums of the secrets that this run, or a killed one, takes out of use."""
        return ()

    def host_changes(self, placed: Placement, context: Context) -> Iterable[Change]:
        """How one host differs from the inventory."""
        return ()

    def cluster_changes(self, context: Context) -> Iterable[Change]:
        """The changes that take more than one host to work out."""
        return ()

    def removing(self, fleet: Fleet, request: Request, hosts: Hosts) -> Iterable[Change]:
        """What the heads must know before the workers of this request are removed."""
        return ()

    def succession(self, fleet: Fleet, hosts: Hosts) -> Succession | None:
        """How the heads take turns, if this feature decides that."""
        return None

    def rearrange(self, phases: list[Phase], context: Context) -> list[Phase]:
        """The ordered phases, with any of its own around them."""
        return phases

    # Weighing an outage

    def brings_back(self, actor: Actor, stakes: Stakes) -> str | None:
        """What becomes of an actor that this feature keeps up, and that so blocks nothing."""
        return None

    def losses(self, stakes: Stakes) -> Iterable[Loss]:
        """What else the outage ends, that Ray does not list."""
        return ()

    def kept_apart(self, fleet: Fleet, work: Callable[[], Cluster | None]) -> Iterable[set[str]]:
        """Sets of hosts, none of which is to restart whole in one batch."""
        return ()

    # Verifying

    def steady(self, fleet: Fleet, work: Callable[[], Cluster | None]) -> Iterable[str]:
        """Its services that are well now, and that each batch of restarts then waits for."""
        return ()

    def unsteady(self, look: Look, services: Collection[str]) -> Iterable[Finding]:
        """Errors for those of these services that are not well again yet."""
        return ()

    def verify(self, look: Look) -> Iterable[Finding]:
        """How the live cluster differs from the inventory."""
        return ()

    def describe(self, report: Report, look: Look) -> Report:
        """The report, with this feature's part filled in."""
        return report

    def explain(self, head: str, failure: NoAnswer) -> Finding | None:
        """Why the head could not read the cluster, if this feature is the cause."""
        return None
