"""The editions that the cluster is to have, and which of the earlier ones still count."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from rayfleet._change.context import Context
from rayfleet._features.packages import folders
from rayfleet._findings import Code, Finding, RefusalError, some_of
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.editions import Editions, edition, ids_of, name_of
from rayfleet._packages.lock import Need

KEPT = 3
"""How many editions of an environment a host keeps although nothing uses them."""


@frozen
class ClusterEditions:
    before: Editions | None
    """As the heads have them. None if they have none yet."""
    current: Mapping[str, str]
    """By name, those that new work is to get."""

    @classmethod
    def of(cls, context: Context) -> Self:
        lock, before = context.supply.lock, _newest(context)
        ids: dict[str, set[str]] = defaultdict(set)
        for host in context.once(folders.of_all_hosts).values():
            for name, folder in host.by_environment.items():
                ids[name].add(folder.id)
        had = {id_ for one in before.current.values() for id_ in ids_of(one)} if before else None
        for need in _needs_of_hosts_outside_the_run(context):
            if had is None or lock.set_id(need) in had:
                ids[need.environment].add(lock.set_id(need))
        return cls(before, {name: edition(name, ids[name]) for name in sorted(ids)})

    def moves(self, name: str) -> bool:
        """Whether this run gives an environment that the cluster has another edition."""
        was = self.before.current.get(name) if self.before else None
        return was is not None and was != self.current.get(name)

    def published_on(self, known: Editions) -> Editions:
        """What a host knows, with these as the current editions."""
        published = []
        for name, current in self.current.items():
            older = [one for one in known.published if name_of(one) == name and one != current]
            published += [current, *older][:KEPT]
        before = self.before or Editions()
        serial = before.serial if before.current == self.current else before.serial + 1
        return replace(known, published=published, serial=serial)

    def refuse_to_leave_hosts_behind(self, context: Context) -> None:
        """Under --limit, a host outside the run must still have a set of each new edition."""
        if not self.before:
            return
        behind = [
            name
            for name in context.request.left_out
            if name in context.fleet.nodes and self.loses_its_set(name, context)
        ]
        if behind:
            message = (
                f"packages change that {some_of(behind)} may have too, and jobs cannot mix them"
            )
            hint = "Run without --limit. To try a version on some hosts, use ray_environments."
            raise RefusalError(Finding(Code.WHOLE_CLUSTER_NEEDED, behind[0], message, hint))

    def loses_its_set(self, host: str, context: Context) -> bool:
        """Whether a host outside the run may have no set of a new edition."""
        node, lock = context.fleet.nodes[host], context.supply.lock
        if node.hold or not self.before:
            return False
        platforms = {need.platform for need in lock.sets}
        for name in node.every_environment.keys() & self.before.current.keys():
            old, new = ids_of(self.before.current[name]), ids_of(self.current.get(name, ""))
            needs = (Need.of(node, context.fleet.settings, one, name) for one in platforms)
            declared = {lock.set_id(need) for need in needs if need in lock.sets}
            if old - new and not declared & old & new:
                return True
        return False


def in_use(context: Context) -> Mapping[str, object] | None:
    """The editions that work runs on, or None if that is unknown. It asks the head."""
    work = context.work()
    return work.editions_in_use if work else None


def _needs_of_hosts_outside_the_run(context: Context) -> set[Need]:
    """The locked sets that they may go on with. A host that is off keeps only what it declares."""
    fleet, locked = context.fleet, set(context.supply.lock.sets)
    others = [fleet.node(name) for name in fleet.members if name not in context.placements]
    others = [node for node in others if not node.hold]
    if others and context.request.as_role:
        return locked
    if any(node.name in context.request.left_out for node in others):
        names = {name for node in fleet.nodes.values() for name in node.every_environment}
        return {need for need in locked if need.environment in names}
    platforms = {need.platform for need in locked}
    return locked.intersection(
        need
        for node in others
        for platform in platforms
        for need in Need.all_of(node, fleet.settings, platform)
    )


def _newest(context: Context) -> Editions | None:
    heads = (context.hosts[name] for name in context.fleet.heads if name in context.hosts)
    known = filter(None, map(folders.known_on, heads))
    return max(known, key=lambda editions: editions.serial, default=None)
