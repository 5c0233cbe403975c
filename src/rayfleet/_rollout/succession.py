"""How several heads take their turns, so that one of them always leads."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from rayfleet import _layout as layout
from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._plan.observed import Host
from rayfleet._rollout.actions import Action, Enable, HandOver
from rayfleet._rollout.values import Gate, Outage, Phase
from rayfleet._verify import heads


@dataclass(frozen=True)
class Succession:
    fleet: Fleet
    hosts: Mapping[str, Host]

    @cached_property
    def _beacons(self) -> heads.Beacons:
        head = self.hosts.get(self.fleet.head)
        return head.beacons if head and self.fleet.settings.failover else {}

    @cached_property
    def _leader(self) -> str | None:
        return next((n for n, said in self._beacons.items() if said["state"] == "leader"), None)

    @cached_property
    def _ready(self) -> list[str]:
        return [name for name in self.fleet.heads if heads.is_ready(self._beacons.get(name))]

    def leader_last(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: (name == self._leader, name))

    def turns(self, restarting: Collection[str]) -> list[str]:
        """Those of these hosts that run as heads now."""
        hosts = (self.hosts[name] for name in restarting if self.fleet.settings.failover)
        return self.leader_last(h.name for h in hosts if h.unit(layout.HEAD_SERVICE).active)

    def restarting(self, name: str) -> list[Action]:
        return [Enable([layout.HEAD_SERVICE], "restart")] * (name in self.fleet.heads)

    def relieving(self, name: str) -> list[Phase]:
        """What comes before that host's turn."""
        others = [other for other in self._ready if other != name]
        is_leader = name == self._leader and name in self.fleet.heads
        return [self._hand_over(others, f"{name} is next")] if is_leader and others else []

    def deposing(self) -> list[Phase]:
        """Before hosts are told to listen to the leader no more."""
        is_deposed = self._leader and self._leader not in self.fleet.heads
        why = f"{self._leader} is no longer in ray_head"
        return [self._hand_over(self._ready, why)] if is_deposed else []

    def move_to(self, name: str) -> list[Phase]:
        if name == self._leader:
            return []
        if not self._leader or name not in self._ready:
            why = heads.complaint(self._beacons.get(name)) if self._leader else "no head leads"
            hint = "ray-verify tells more. Try again once it is a standby."
            raise RefusalError(Finding(Code.HEAD_NOT_READY, name, f"cannot take over: {why}", hint))
        return [self._hand_over([name], f"{name} is to lead")]

    def check_absence(self, names: Sequence[str]) -> Iterator[Finding]:
        """Whether the others keep a majority while each of these is off."""
        for name in names if self._leader and not self.fleet.settings.interrupt_jobs else ():
            if name in self._ready and len(self._ready) <= self.fleet.majority:
                message = f"only {len(self._ready)} heads are ready, too few to lead without it"
                hint = "Bring the others back first, or run with `-e ray_interrupt_jobs=true`."
                yield Finding(Code.HEAD_NOT_READY, name, message, hint)

    def _hand_over(self, successors: Sequence[str], why: str) -> Phase:
        head, outage = self.hosts[self.fleet.head], Outage([layout.HEAD_NODE])
        assert head.heads  # it has heard the others
        return Phase(
            "Hand over the lead",
            {head.name: [HandOver([head.heads.addresses[name] for name in successors])]},
            {head.name: [why]},
            outage=outage,
            guard=outage,
            gate=Gate.LED,
            gated=successors,
        )
