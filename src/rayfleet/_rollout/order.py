"""The order of every rollout: changes in, phases out. A phase with no work is left out."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from typing import Self

from rayfleet._change.feature import Layer
from rayfleet._change.phases import Change, Gate, OnFailure, Outage, Phase, Stage
from rayfleet._change.request import Request
from rayfleet._change.succession import Succession
from rayfleet._declare.spec import Fleet
from rayfleet._features import FEATURES
from rayfleet._host.frozen import frozen
from rayfleet._host.node.actions import Start
from rayfleet._host.removal import Uninstall
from rayfleet._host.system.services import Reboot, Stop
from rayfleet._host.system.writing import Restore, Write
from rayfleet._host.wire import layout
from rayfleet._host.wire.cluster import Cluster
from rayfleet._host.wire.entry import Entry
from rayfleet._host.wire.messages import Action
from rayfleet._host.wire.records import REPLICATED
from rayfleet._observe.host import Host, Hosts
from rayfleet._observe.running import storage_in_use
from rayfleet._rollout.batches import in_batches
from rayfleet._rollout.changes_by_stage import ChangesByStage
from rayfleet._rollout.turns import Turns

_NODE = (layout.SERVICE,)
_LAYERS = {unit: layer for feature in FEATURES for unit, layer in feature.units.items()}


@frozen
class Order:
    fleet: Fleet
    hosts: Hosts
    """Those of the run that answered, the head first."""
    forgets: bool
    """Whether the head loses its state when it stops."""
    succession: Succession
    work: Callable[[], Cluster | None] = lambda: None
    """What runs on the cluster, which decides who may share a batch."""

    @classmethod
    def of(cls, fleet: Fleet, request: Request, hosts: Hosts, *, forgets: bool = False) -> Self:
        reached = {name: hosts[name] for name in request.scope if name in hosts}
        offered = (feature.succession(fleet, hosts) for feature in FEATURES)
        succession = next(filter(None, offered), Succession())
        return cls(fleet, reached, forgets or head_forgets(fleet, hosts), succession)

    def converge(
        self, changes: Sequence[Change], nodes: Sequence[str], journal: str | None
    ) -> list[Phase]:
        """The phases of `site`. With a `journal`, a change of version can go back until Commit."""
        todo = ChangesByStage(changes, journal)
        turns = Turns.of(todo, nodes, self.fleet, self.hosts, self.succession)
        return _with_work(
            self._may_lose_workers(todo.phase("Prepare", Stage.PREPARE), turns),
            *_guarded(
                self._first_outage(turns),
                self._get_the_head_ready(todo),
                self._may_lose_workers(todo.phase("Let hosts in", Stage.ADMIT), turns),
                self._take_out_held_hosts(todo),
                *self._make_way(turns),
                self._switch_over(todo, turns),
            ),
            *_each_verified_before_the_next(
                *self._restart_workers(todo, turns),
                *self._restart_heads(todo, turns),
            ),
            self._commit(todo),
            self._may_lose_workers(todo.phase("Announce the files", Stage.ANNOUNCE), turns),
            todo.phase("Send the files once", Stage.SEND),
            self._may_lose_workers(todo.phase("Pass the files on", Stage.RECEIVE), turns),
            self._deploy_the_apps(todo),
            self._may_lose_workers(todo.phase("Use the new packages", Stage.PUBLISH), turns),
            self._may_lose_workers(todo.phase("Tidy up", Stage.TIDY), turns),
            _forget_the_way_back(nodes if journal else ()),
        )

    def _may_lose_workers(self, phase: Phase, turns: Turns) -> Phase:
        """Lets the others go on if a worker fails, unless all must switch together."""
        if turns.together:
            return phase
        return replace(phase, dispensable=frozenset(self.hosts) - {self.fleet.head})

    def _first_outage(self, turns: Turns) -> Outage:
        """What goes down before any batch."""
        hosts = turns.running.intersection(turns.first)
        return Outage(hosts, everything=turns.together, forgets=turns.together and self.forgets)

    def _get_the_head_ready(self, todo: ChangesByStage) -> Phase:
        if todo.journal:
            return todo.phase("Get the head ready", Stage.ISSUE)
        return todo.phase("Get the head ready", Stage.ISSUE, Stage.COMMIT)

    def _take_out_held_hosts(self, todo: ChangesByStage) -> Phase:
        leaving = Outage(todo.hosts(Stage.LEAVE), returns=False)
        return replace(todo.phase("Take out hosts", Stage.LEAVE), outage=leaving, guard=leaving)

    def _make_way(self, turns: Turns) -> list[Phase]:
        if turns.together:
            return self.wind_down(turns.first, self._first_outage(turns))
        return self.succession.deposing()

    def _switch_over(self, todo: ChangesByStage, turns: Turns) -> Phase:
        """Files, live changes, and the starts of a single head and of nodes that are down."""
        starting = [name for name in turns.first if name in turns.starts]
        must_hold = starting and (todo.journal or turns.some_come_later)
        phase = replace(
            todo.turn("Switch over", turns.first, turns.starts),
            outage=Outage() if turns.together else self._first_outage(turns),
            gate=Gate.AS_DECLARED if must_hold else Gate.OPEN,
            gated=starting,
            on_failure=OnFailure.GO_BACK if todo.journal else OnFailure.STOP,
        )
        return phase if turns.some_come_later else self._may_lose_workers(phase, turns)

    def _restart_workers(self, todo: ChangesByStage, turns: Turns) -> Iterator[Phase]:
        for title, batch in self._batches("Restart", turns.in_batches):
            turn, outage = todo.turn(title, batch, turns.starts), Outage(batch)
            yield replace(turn, outage=outage, guard=outage, gated=batch)

    def _restart_heads(self, todo: ChangesByStage, turns: Turns) -> Iterator[Phase]:
        for name in turns.one_by_one:
            yield from self.succession.relieving(name)
            restart = {name: [*self.succession.restarting(name), *turns.starts.get(name, ())]}
            turn = todo.turn(f"Restart the head {name}", [name], restart)
            outage = Outage(turns.running & {name})
            yield replace(turn, outage=outage, guard=outage, gated=[name])

    def _commit(self, todo: ChangesByStage) -> Phase:
        if todo.journal:
            return todo.phase("Commit", Stage.COMMIT, Stage.FINISH)
        return todo.phase("Commit", Stage.FINISH)

    def _deploy_the_apps(self, todo: ChangesByStage) -> Phase:
        phase = todo.phase("Deploy the apps", Stage.APPS)
        if not todo.hosts(Stage.PUBLISH):  # then verifying the whole run follows
            return phase
        return replace(phase, gate=Gate.APPS_HEALTHY, gated=[self.fleet.head])

    def way_back(self, names: Collection[str], journal: str, note: Action) -> list[Phase]:
        """The phases that undo a change of version. `note` has the heads call it over.

        Every host tries, whatever became of the others.
        """
        had_node = [name for name in names if self.hosts[name].has_our_service]
        work: dict[str, list[Action]] = {name: [Restore(journal)] for name in names}
        for name in had_node:
            work[name].append(Start(mends=False))
        of_heads = [unit for unit, layer in _LAYERS.items() if layer is not Layer.APPS]
        stops = {name: [Stop((*_NODE, *of_heads))] for name in names}
        keepers = (name for name in self.fleet.heads if name in names or name == self.fleet.head)
        return [
            Phase("Stop the new version", stops, dispensable=names),
            Phase("Go back", work, gate=Gate.ALIVE, gated=had_node, dispensable=names),
            Phase("Note that on the head", {name: [note] for name in keepers}),
        ]

    def wind_down(self, names: Collection[str], outage: Outage) -> list[Phase]:
        """Stops everything. Apps go first, or their actors would keep workers from draining."""
        hosts = [self.hosts[name] for name in names]
        has_several_heads = any(_units_of(host, Layer.HEAD) for host in hosts)
        running = [host.name for host in hosts if host.may_be_running]
        workers = [name for name in running if has_several_heads or name != self.fleet.head]
        single_head = [name for name in running if name not in workers]
        heads, stores = _stopping(hosts, Layer.HEAD), _stopping(hosts, Layer.STORE)
        phases = _with_work(
            Phase("Stop the apps", _stopping(hosts, Layer.APPS)),
            # Without waiting, so that all drain at the same time, however few forks there are.
            Phase("Drain the workers", {name: [Stop(_NODE, wait=False)] for name in workers}),
            Phase("Wait for the workers", {name: [Stop(_NODE)] for name in workers}),
            Phase("Stop the head", {name: [Stop(_NODE)] for name in single_head}),
            Phase("Stop the heads", heads),
            Phase("Stop the store", stores),
        )
        # A worker that cannot be stopped is no reason to leave the cluster half down.
        spared = frozenset(workers) - {*heads, *stores}
        phases = [replace(phase, dispensable=spared) for phase in phases]
        return [replace(phase, outage=outage) for phase in phases[:1]] + phases[1:]

    def stop(self) -> list[Phase]:
        return self.wind_down(self.hosts, self._all_down(forgets=self.forgets))

    def remove(self, names: Sequence[str], first: Sequence[Change]) -> list[Phase]:
        """Cleans these workers, and waits until all are gone, also those that did not answer."""
        work = {name: [Uninstall()] for name in names if name in self.hosts}
        outage = Outage(names, returns=False)
        return [
            *_with_work(ChangesByStage(first, None).phase("Tell the head", Stage.ISSUE)),
            Phase("Drain and clean", work, outage=outage, gate=Gate.GONE, gated=names),
        ]

    def uninstall(self) -> list[Phase]:
        """Cleans all hosts. The head has the token and the lock, so it goes last."""
        ours = [name for name, host in self.hosts.items() if host.claimed]
        head = [name for name in ours if name in self.fleet.heads]
        phases = [
            *self.wind_down(self.hosts, self._all_down(forgets=True)),
            Phase("Clean the workers", {name: [Uninstall()] for name in ours if name not in head}),
            Phase("Clean the head", {name: [Uninstall()] for name in head}),
        ]
        return [replace(phase, dispensable=()) for phase in _with_work(*phases)]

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
            work = {name: [Stop(_NODE), Reboot(seconds)] for name in batch}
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
        apart: list[set[str]] = []
        if min(size, len(names)) > 1:
            apart = [hosts for f in FEATURES for hosts in f.kept_apart(self.fleet, self.work)]
        batches = in_batches(names, size, apart)
        for count, batch in enumerate(batches, start=1):
            yield f"{verb} batch {count} of {len(batches)}", batch


def head_forgets(fleet: Fleet, hosts: Hosts) -> bool:
    in_use = storage_in_use(hosts[fleet.head]) if fleet.head in hosts else None
    return {fleet.settings.head_storage, in_use} not in ({"disk"}, {REPLICATED})


def _units_of(host: Host, layer: Layer) -> list[str]:
    patterns = [pattern for pattern, its_layer in _LAYERS.items() if its_layer is layer]
    units = (unit for unit in host.units if host.has_ours(layout.unit(unit)))
    return [unit for unit in units if any(fnmatch(unit, pattern) for pattern in patterns)]


def _stopping(hosts: Iterable[Host], layer: Layer) -> dict[str, list[Action]]:
    """The work that stops a layer's units, for each host on which any of them runs."""
    work: dict[str, list[Action]] = {}
    for host in hosts:
        units = _units_of(host, layer)
        if not all(host.unit(unit).stopped for unit in units):
            work[host.name] = [Stop(units)]
    return work


def _with_work(*phases: Phase) -> list[Phase]:
    return [phase for phase in phases if phase.work]


def _guarded(outage: Outage, *phases: Phase) -> list[Phase]:
    """Has the outage weighed again before the first of these, since preparing may take long."""
    due = _with_work(*phases)
    return [replace(phase, guard=outage or phase.guard) for phase in due[:1]] + due[1:]


def _each_verified_before_the_next(*batches: Phase) -> list[Phase]:
    """Gives each batch a gate but the last, which verifying the whole run follows."""
    gated = [replace(b, gate=Gate.AS_DECLARED) if b.gate is Gate.OPEN else b for b in batches[:-1]]
    return [*gated, *batches[-1:]]


def _forget_the_way_back(names: Collection[str]) -> Phase:
    work = {name: [Write([Entry(layout.UNDO, "absent")])] for name in names}
    return Phase("Forget the way back", work, dispensable=names)
