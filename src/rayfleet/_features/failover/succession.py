"""How several heads take their turns, so that one of them always leads."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from rayfleet._change.phases import Gate, Outage, Phase
from rayfleet._change.succession import Succession
from rayfleet._declare.gateway import health_check_seconds
from rayfleet._declare.spec import Fleet
from rayfleet._features.failover.verifying import complaint, ready_among
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._host.failover.actions import HandOver
from rayfleet._host.frozen import frozen
from rayfleet._host.gateway.diverting import DivertCallers
from rayfleet._host.system.services import Enable
from rayfleet._host.wire import layout
from rayfleet._host.wire.heads import HeadsSeen
from rayfleet._host.wire.messages import Action
from rayfleet._observe.host import Host


@frozen
class SeveralHeads(Succession):
    fleet: Fleet
    hosts: Mapping[str, Host]

    @cached_property
    def _seen(self) -> HeadsSeen:
        head = self.hosts.get(self.fleet.head)
        return head.facts(HeadsSeen) if head else HeadsSeen()

    @property
    def _leader(self) -> str | None:
        return self._seen.leader

    @cached_property
    def _ready(self) -> list[str]:
        return ready_among(self.fleet.heads, self._seen)

    def leader_last(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: (name == self._leader, name))

    def turns(self, restarting: Collection[str]) -> list[str]:
        """Those of these hosts that run as heads now."""
        hosts = (self.hosts[name] for name in restarting)
        return self.leader_last(h.name for h in hosts if h.unit(layout.HEAD_SERVICE).active)

    def restarting(self, name: str) -> list[Action]:
        return [Enable([layout.HEAD_SERVICE], "restart")] if name in self.fleet.heads else []

    def relieving(self, name: str) -> list[Phase]:
        others = [other for other in self._ready if other != name]
        is_leader = name == self._leader and name in self.fleet.heads
        return [self._hand_over(others, f"{name} is next")] if is_leader and others else []

    def deposing(self) -> list[Phase]:
        is_deposed = self._leader and self._leader not in self.fleet.heads
        why = f"{self._leader} is no longer in ray_head"
        return [self._hand_over(self._ready, why)] if is_deposed else []

    def move_to(self, name: str) -> list[Phase]:
        if name == self._leader:
            return []
        said = self._seen.beacons.get(name)
        if said is None or not said.is_ready or said.behind:
            why = complaint(said)
            hint = "ray-verify tells more. Try again once it is a standby."
            raise RefusalError(Finding(Code.HEAD_NOT_READY, name, f"cannot take over: {why}", hint))
        return [self._hand_over([name], f"{name} is to lead")]

    def check_absence(self, names: Sequence[str]) -> Iterator[Finding]:
        """Refuses unless the others keep a majority while each of these is off."""
        if not self._leader or self.fleet.settings.interrupt_jobs:
            return
        for name in names:
            if name in self._ready and len(self._ready) <= self.fleet.majority:
                message = f"only {len(self._ready)} heads are ready, too few to lead without it"
                hint = "Bring the others back first, or run with `-e ray_interrupt_jobs=true`."
                yield Finding(Code.HEAD_NOT_READY, name, message, hint)

    def _hand_over(self, successors: Sequence[str], why: str) -> Phase:
        head, listed = self.hosts[self.fleet.head], self._seen.listed
        assert listed  # it has heard the others
        outage = Outage([layout.HEAD_NODE] if self._leader else [])
        best_first = sorted(successors, key=lambda name: bool(self._seen.beacons[name].behind))
        handing_over = HandOver(listed, [listed.addresses[name] for name in best_first])
        return Phase(
            "Hand over the lead",
            {head.name: [*self._diverting(), handing_over]},
            {head.name: [why]},
            outage=outage,
            guard=outage,
            gate=Gate.LED,
            gated=successors,
        )

    def _diverting(self) -> list[Action]:
        """Has the gateways stop using the leader's proxy, which ends with the lead."""
        if self._leader and self._seen.listed and self.fleet.settings.closes_proxies:
            interval = health_check_seconds(self.fleet.settings, len(self.fleet.members))
            return [DivertCallers(self._seen.listed.addresses[self._leader], interval)]
        return []
