"""The order of every rollout: changes in, phases out.

Converging goes like this, and a phase with no work is left out:

    1. Prepare               packages, accounts, environments and keys, beside the running nodes
    2. Get the head ready    note what is under way; the token, certificates and the lock
    3. Let hosts in          the firewall's rules, and the proof of shared folders
    4. Take out              hosts on hold
    5. Wind down             only if all nodes restart together: apps, workers, the head
    6. Switch                files, live changes, and starts of the head and of nodes that are down
    7. Batches               running workers, each batch verified before the next
    8. Heads                 if there are several: one at a time, the leader last, by handing over
    9. Commit                until here a change of version can go back, and a rotation is owed
   10. Deploy the apps       those with a source, a schedule or a Serve config
   11. Tidy up
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from rayfleet import _layout as layout
from rayfleet._declare.spec import REPLICATED, Fleet
from rayfleet._plan.entries import Entry
from rayfleet._plan.observed import Host
from rayfleet._rollout import actions as do
from rayfleet._rollout.actions import Action
from rayfleet._rollout.staged import Staged
from rayfleet._rollout.succession import Succession
from rayfleet._rollout.values import (
    Change,
    Disruption,
    Gate,
    OnFailure,
    Outage,
    Phase,
    Request,
    Stage,
)

_NODE = (layout.SERVICE,)
_HEAD_SERVICES = (layout.HEAD_SERVICE, *layout.STORE_SERVICES)


@dataclass(frozen=True)
class Order:
    fleet: Fleet
    hosts: Mapping[str, Host]
    """Those of the run that answered, the head first."""
    forgets: bool
    """Whether the head loses its state when it stops."""
    succession: Succession

    @classmethod
    def of(
        cls, fleet: Fleet, request: Request, hosts: Mapping[str, Host], *, forgets: bool = False
    ) -> Self:
        reached = {name: hosts[name] for name in request.scope if name in hosts}
        return cls(fleet, reached, forgets or head_forgets(fleet, hosts), Succession(fleet, hosts))

    def converge(
        self, changes: Sequence[Change], envs: Mapping[str, str], journal: str | None
    ) -> list[Phase]:
        """`envs` has the hosts that are to have a node. With a `journal`, they can go back."""
        head, todo = self.fleet.head, Staged(changes, journal)
        together = bool(todo.reach(Disruption.CLUSTER))
        starts: dict[str, list[Action]] = {
            name: [do.Start(env)]
            for name, env in envs.items()
            if together or name in todo.restarting
        }
        running = [name for name in starts if self.hosts[name].unit().active]
        turns = [] if together else self.succession.turns({*running, *todo.only(Disruption.HEAD)})
        in_place = {*turns, *self._sole_head}
        rolling = dict.fromkeys(name for name in running if name not in in_place and not together)
        later = {*rolling, *turns}
        at_once = [name for name in starts if name not in later]
        # A worker that fails does not hold up the others, unless all must switch together.
        spare = () if together else frozenset(self.hosts) - {head}
        down = Outage(set(running) - later, together, together and self.forgets)
        leaving = Outage(todo.hosts(Stage.LEAVE), returns=False)

        first = [
            todo.phase("Get the head ready", Stage.ISSUE, *[Stage.COMMIT] * (not journal)),
            replace(todo.phase("Let hosts in", Stage.ADMIT), dispensable=spare),
            replace(todo.phase("Take out hosts", Stage.LEAVE), outage=leaving, guard=leaving),
            *(self.wind_down(envs, down) if together else self.succession.deposing()),
            replace(
                todo.turn("Switch over", [name for name in envs if name not in later], starts),
                outage=Outage() if together else down,
                gate=Gate.AS_DECLARED if at_once and (journal or later) else Gate.OPEN,
                gated=at_once,
                dispensable=() if together or later else spare,
                on_failure=OnFailure.GO_BACK if journal else OnFailure.STOP,
            ),
        ]
        batches = [
            replace(
                todo.turn(title, batch, starts),
                outage=Outage(batch),
                guard=Outage(batch),
                gated=batch,
            )
            for title, batch in self._batches("Restart", list(rolling))
        ]
        for name in turns:
            restart = {name: [*self.succession.restarting(name), *starts.get(name, ())]}
            outage = Outage([name] * (name in running))
            turn = todo.turn(f"Restart the head {name}", [name], restart)
            batches += self.succession.relieving(name)
            batches.append(replace(turn, outage=outage, guard=outage, gated=[name]))
        phases = [
            replace(todo.phase("Prepare", Stage.PREPARE), dispensable=spare),
            *_guarded(_with_work(first), down),
            *(_verified(batch) for batch in batches[:-1]),
            *batches[-1:],  # verifying the whole run follows
            todo.phase("Commit", *[Stage.COMMIT] * bool(journal), Stage.FINISH),
            todo.phase("Deploy the apps", Stage.APPS),
            replace(todo.phase("Tidy up", Stage.TIDY), dispensable=spare),
            _forget(envs if journal else ()),
        ]
        return _with_work(phases)

    def way_back(self, names: Collection[str], journal: str, note: Action) -> list[Phase]:
        """Every host tries, whatever became of the others. `note` has the head call it over."""
        had_node = [name for name in names if self.hosts[name].has_our_service]
        work = {
            name: [do.Restore(journal), *[do.Start(None)] * (name in had_node)] for name in names
        }
        stops = {name: [do.Stop((*_NODE, *layout.HEAD_UNITS))] for name in names}
        keepers = (name for name in self.fleet.heads if name in names or name == self.fleet.head)
        return [
            Phase("Stop the new version", stops, dispensable=names),
            Phase("Go back", work, gate=Gate.ALIVE, gated=had_node, dispensable=names),
            Phase("Note that on the head", {name: [note] for name in keepers}),
        ]

    def wind_down(self, names: Collection[str], outage: Outage) -> list[Phase]:
        """Apps first, since their actors would keep the workers from draining."""
        hosts = [self.hosts[name] for name in names]
        apps = {h.name: [app for app in h.apps if not h.unit(app).stopped] for h in hosts}
        sole = [] if any(h.has_store for h in hosts) else [self.fleet.head]
        workers = [h.name for h in hosts if h.may_be_running and h.name not in sole]
        heads = {h.name: [do.Stop(_NODE)] for h in hosts if h.may_be_running and h.name in sole}
        several = [h.name for h in hosts if any(not h.unit(u).stopped for u in _HEAD_SERVICES)]
        phases = _with_work(
            [
                Phase("Stop the apps", {n: [do.Stop(units)] for n, units in apps.items() if units}),
                # Without waiting, so that all drain at the same time, however few forks there are.
                Phase("Drain the workers", {n: [do.Stop(_NODE, wait=False)] for n in workers}),
                Phase("Wait for the workers", {name: [do.Stop(_NODE)] for name in workers}),
                Phase("Stop the head", heads),
                Phase("Stop the heads", {n: [do.Stop([layout.HEAD_SERVICE])] for n in several}),
                Phase("Stop the store", {n: [do.Stop(layout.STORE_SERVICES)] for n in several}),
            ]
        )
        # A worker that cannot be stopped is no reason to leave the cluster half down.
        phases = [replace(phase, dispensable=frozenset(workers) - {*several}) for phase in phases]
        return [replace(phase, outage=outage) for phase in phases[:1]] + phases[1:]

    def stop(self) -> list[Phase]:
        return self.wind_down(self.hosts, self._all_down(forgets=self.forgets))

    def remove(self, names: Sequence[str]) -> list[Phase]:
        """Some of them may not have answered. The gate waits for those too."""
        work = {name: [do.Uninstall()] for name in names if name in self.hosts}
        outage = Outage(names, returns=False)
        return [Phase("Drain and clean", work, outage=outage, gate=Gate.GONE, gated=names)]

    def uninstall(self) -> list[Phase]:
        """The head has the token and the lock, so it goes only when all its workers have gone."""
        ours = [name for name, host in self.hosts.items() if host.claimed]
        head = [name for name in ours if name in self.fleet.heads]
        phases = [
            *self.wind_down(self.hosts, self._all_down(forgets=True)),
            Phase(
                "Clean the workers", {name: [do.Uninstall()] for name in ours if name not in head}
            ),
            Phase("Clean the head", {name: [do.Uninstall()] for name in head}),
        ]
        return [replace(phase, dispensable=()) for phase in _with_work(phases)]

    def reboot(self, names: Sequence[str], seconds: int) -> list[Phase]:
        workers = [name for name in names if name not in self.fleet.heads]
        heads = self.succession.leader_last(name for name in names if name in self.fleet.heads)
        batches = [*self._batches("Reboot", workers), *(("Reboot the head", [n]) for n in heads)]
        phases = []
        for title, batch in batches:
            is_sole = batch[0] in self._sole_head
            outage = Outage(batch, is_sole and self.forgets, is_sole and self.forgets)
            concerned = self.hosts if is_sole else batch
            gated = [name for name in concerned if self._starts_at_boot(name, batch)]
            work = {name: [do.Stop(_NODE), do.Reboot(seconds)] for name in batch}
            phases += [
                *self.succession.relieving(batch[0]),
                Phase(title, work, outage=outage, guard=outage, gate=Gate.ALIVE, gated=gated),
            ]
        return phases

    @property
    def _sole_head(self) -> list[str]:
        return [] if self.fleet.settings.failover else [self.fleet.head]

    def _starts_at_boot(self, name: str, rebooted: Collection[str]) -> bool:
        host = self.hosts[name]
        if not host.has_our_service or host.has_ours(layout.HOLD):
            return False
        return host.unit().enabled if name in rebooted else host.unit().active

    def _all_down(self, *, forgets: bool) -> Outage:
        with_head = any(head in self.hosts for head in self.fleet.heads)
        running = [name for name, host in self.hosts.items() if host.may_be_running]
        return Outage(running, with_head, with_head and forgets, returns=False)

    def _batches(self, verb: str, names: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
        serial = self.fleet.settings.serial
        number = int(serial.removesuffix("%"))
        size = max(1, len(names) * number // 100 if serial.endswith("%") else number)
        starts = range(0, len(names), size)
        for count, start in enumerate(starts, start=1):
            yield f"{verb} batch {count} of {len(starts)}", names[start : start + size]


def head_forgets(fleet: Fleet, hosts: Mapping[str, Host]) -> bool:
    old = hosts[fleet.head].record if fleet.head in hosts else None
    return {fleet.settings.head_storage, old and old.storage} not in ({"disk"}, {REPLICATED})


def _with_work(phases: Iterable[Phase]) -> list[Phase]:
    return [phase for phase in phases if phase.work]


def _verified(batch: Phase) -> Phase:
    return replace(batch, gate=Gate.AS_DECLARED) if batch.gate is Gate.OPEN else batch


def _guarded(phases: Sequence[Phase], outage: Outage) -> list[Phase]:
    """Preparing may have taken long, so the outage is weighed again before anything else."""
    return [replace(phase, guard=outage or phase.guard) for phase in phases[:1]] + list(phases[1:])


def _forget(names: Collection[str]) -> Phase:
    work = {name: [do.Write([Entry(layout.UNDO, "absent")])] for name in names}
    return Phase("Forget the way back", work, dispensable=names)
