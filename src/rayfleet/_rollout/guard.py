"""What an outage would end, and whether it may. A guard that does not know refuses."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from rayfleet._change.losses import Loss, Stakes
from rayfleet._change.phases import Outage
from rayfleet._declare.spec import Fleet
from rayfleet._features import FEATURES
from rayfleet._findings import Code, Finding, RefusalError, some_of
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.cluster import Actor, Cluster, NoAnswer, Node
from rayfleet._observe.host import Host
from rayfleet._observe.running import storage_in_use
from rayfleet._verify.head import Head
from rayfleet._verify.report import head_failure

_OVERRIDE = "`-e ray_interrupt_jobs=true`"
_MOST_NAMED = 20


@frozen
class Unknown:
    cause: str


Work = Cluster | Unknown
NO_WORK = Cluster((), {})


@frozen
class Circumstances:
    """What the hosts' answers tell of the work that a head which does not answer may have."""

    state_outlives_gcs: bool = True
    """Whether work may go on while the head's GCS is down, as it does with disk storage."""
    has_head: bool = True
    """False if no head has been deployed."""

    @classmethod
    def of(cls, fleet: Fleet, hosts: Mapping[str, Host]) -> Self:
        if (host := hosts.get(fleet.head)) is None:
            return cls()
        others = (other.unit().active for other in hosts.values() if other is not host)
        unseen = len(hosts) < len(fleet.members)
        on_disk = storage_in_use(host) != "memory"
        return cls(on_disk and bool(unseen or any(others)), host.has_our_service)


@dataclass
class Guard:
    head: Head
    circumstances: Circumstances
    about: Collection[str] = ()
    """The only hosts that it will be asked about, if that is known."""

    @classmethod
    def of(cls, head: Head, hosts: Mapping[str, Host]) -> Self:
        return cls(head, Circumstances.of(head.fleet, hosts))

    @property
    def fleet(self) -> Fleet:
        return self.head.fleet

    @property
    def _head_node(self) -> str:
        return layout.HEAD_NODE if self.fleet.settings.failover else self.fleet.head

    @cached_property
    def work(self) -> Work:
        """The head is asked at most once, and only if something is at stake."""
        if not self.circumstances.has_head:
            return NO_WORK
        try:
            answer = self.head.answer(work=True, about=self.about)
        except RefusalError as refusal:
            return Unknown(refusal.findings[0].message)
        if not isinstance(answer, NoAnswer):
            return answer
        if answer.no_gcs and not self.circumstances.state_outlives_gcs:
            return NO_WORK
        return Unknown(head_failure(self.fleet.head, answer).message)

    def known_work(self) -> Cluster | None:
        return None if isinstance(self.work, Unknown) else self.work

    def is_idle(self, name: str, *, everywhere: bool) -> bool:
        work = self.work
        if isinstance(work, Unknown):
            return False
        nodes = [node for node in work.nodes if node.alive and (everywhere or node.name == name)]
        has_apps = name in self.fleet.heads and bool(work.apps.units)
        ended = self.losses(Outage([name], everywhere))
        return not ended and not has_apps and all(node.idle for node in nodes)

    def losses(self, outage: Outage) -> list[Loss]:
        if not outage or isinstance(self.work, Unknown):
            return []
        return list(_losses(self.fleet, self.work, outage, self._head_node))

    def check(self, outage: Outage, reasons: Sequence[str] = ()) -> Iterator[Finding]:
        settings, head = self.fleet.settings, self.fleet.head
        stops_head = outage.everything or self._head_node in outage.hosts
        if not outage or settings.interrupt_jobs:
            return
        where = head if stops_head else min(outage.hosts)
        if isinstance(self.work, Unknown):
            message = f"this may end running work, which could not be listed: {self.work.cause}"
            hint = f"Try again once the head answers, or run with {_OVERRIDE}."
            yield Finding(Code.WORK_UNKNOWN, where, message, hint, evidence=tuple(reasons))
            return
        losses = self.losses(outage)
        if jobs := [loss.words for loss in losses if loss.is_job]:
            message, hint = f"this would end {some_of(jobs)}", f"Wait, or run with {_OVERRIDE}."
            yield Finding(Code.JOBS_RUNNING, where, message, hint, evidence=tuple(reasons))
        actors = [loss.words for loss in losses if loss.for_good and not loss.is_job]
        if actors and settings.protect_work:
            yield Finding(
                Code.ACTORS_RUNNING,
                where,
                f"this would end for good: {some_of(actors, _MOST_NAMED)}",
                f"End them first, or run with {_OVERRIDE}.",
                evidence=tuple(reasons),
            )


def _losses(fleet: Fleet, work: Cluster, outage: Outage, head: str) -> Iterator[Loss]:
    alive = {node.id: node for node in (*work.head_nodes, *work.nodes) if node.alive}
    down = {id_: n for id_, n in alive.items() if outage.everything or n.name in outage.hosts}
    staying = [node for id_, node in alive.items() if id_ not in down]
    names = {node.address: node.name for node in alive.values()}
    for job in work.jobs:
        host = names.get(job.address, job.address) if job.address else head
        host = head if job.on_head_node and head in outage.hosts else host
        if outage.everything or host in outage.hosts:
            words = f"the job {job} on {host}" if job.address else f"the pending job {job}"
            yield Loss(words, True, is_job=True)
    stakes = Stakes(fleet, work, outage, down, staying, outage.everything or head in outage.hosts)
    for feature in FEATURES:
        yield from feature.losses(stakes)
    for actor in work.actors:
        if actor.node in alive and (actor.node in down or actor.owner in down):
            survives = not outage.forgets and actor.owner not in down
            has_room = outage.returns or outage.everything or any(_fits(actor, n) for n in staying)
            yield from _actor_loss(actor, alive[actor.node].name, survives and has_room, stakes)


def _fits(actor: Actor, node: Node) -> bool:
    return all(node.resources.get(name, 0) >= n for name, n in actor.resources.items())


def _actor_loss(actor: Actor, host: str, can_return: bool, stakes: Stakes) -> Iterator[Loss]:
    what = f"a Serve replica of {actor.replica_of}" if actor.replica_of else f"the actor {actor}"
    fates = (feature.brings_back(actor, stakes) for feature in FEATURES)
    if fate := next(filter(None, fates), None):
        yield Loss(f"{what} on {host} ({fate})")
    elif actor.replica_of:
        fate = "Serve will replace it" if can_return else "it will not come back"
        yield Loss(f"{what} on {host} ({fate})", not can_return)
    elif not actor.is_rays_own:
        returns = can_return and actor.restarts
        fate = "Ray will restart it" if returns else "Ray will not restart it"
        yield Loss(f"{what} on {host} ({fate})", not returns)
