"""The heads' list of the hosts that the cluster wants, by which one that it does not stays out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rayfleet._change.context import Context
from rayfleet._change.entries import differing, removals
from rayfleet._change.feature import Feature
from rayfleet._change.phases import Change, Disruption, Stage
from rayfleet._change.request import Request
from rayfleet._declare.spec import Fleet, NodeSpec, Settings
from rayfleet._features.packages.editions import ClusterEditions
from rayfleet._features.packages.folders import gets_other_packages
from rayfleet._host.node.membership import Publish
from rayfleet._host.system.services import Stop
from rayfleet._host.system.writing import Write
from rayfleet._host.wire import layout, statuses
from rayfleet._host.wire.entry import Entry
from rayfleet._host.wire.messages import Action
from rayfleet._host.wire.records import Membership
from rayfleet._observe import kept
from rayfleet._observe.host import Host, Hosts
from rayfleet._observe.placement import Placement

_REMOVED = "it was removed from the cluster"
_UNLISTED = "it is no longer in the inventory"
_BEHIND = "it missed a change of its packages"


class MembershipFeature(Feature):
    paths = (layout.MEMBERSHIP,)

    def needed_paths(self, node: NodeSpec, host: Host, settings: Settings) -> Sequence[str]:
        return self.paths if node.is_head else ()

    def host_changes(self, placed: Placement, context: Context) -> Iterator[Change]:
        if not placed.node.is_head and (stale := removals(self.paths, placed.host)):
            yield Change(placed.name, "forget the list of hosts", [Write(stale)])
        if _is_waiting(placed.host):
            # Or it would join as soon as the head lets it, before it has had its other changes.
            yield Change(placed.name, "stop waiting", [Stop([layout.SERVICE])], Stage.PREPARE)
            yield Change(placed.name, "the cluster wants it again", disruption=Disruption.NODE)

    def cluster_changes(self, context: Context) -> Iterator[Change]:
        before = _latest(context.fleet, context.hosts)
        after = Membership(before.serial, _members(before, context), _kept_out(before, context))
        keepers = (h for h in context.keepers if h.has_our_service or h.name in context.placements)
        yield from _keeping(before, after, keepers, context.fleet.head)
        if after == before and any(_is_waiting(p.host) for p in context.placements.values()):
            yield Change(context.fleet.head, "list the hosts again", [Publish(after)], Stage.ISSUE)

    def removing(self, fleet: Fleet, request: Request, hosts: Hosts) -> Iterator[Change]:
        before = _latest(fleet, hosts)
        after = replace(before, out={**before.out, **dict.fromkeys(request.scope, _REMOVED)})
        keepers = (head for head in kept.keepers(fleet, hosts) if head.has_our_service)
        return _keeping(before, after, keepers, fleet.head)


def _is_waiting(host: Host) -> bool:
    """Whether its supervisor runs with no node, since the head has kept it out."""
    return host.unit().active and host.unit().status.startswith(statuses.OUT_BY_THE_HEAD)


def _latest(fleet: Fleet, hosts: Hosts) -> Membership:
    copies = (
        Membership.read(hosts[name].text(layout.MEMBERSHIP))
        for name in fleet.heads
        if name in hosts
    )
    return max(filter(None, copies), key=lambda membership: membership.serial, default=Membership())


def _members(before: Membership, context: Context) -> dict[str, Sequence[str]]:
    members = {name: before.members.get(name, []) for name in sorted(context.fleet.members)}
    for name, placed in context.placements.items():
        # A host that moves keeps its old address too, for a run that fails or goes back.
        record = placed.host.record
        needed = list(dict.fromkeys([placed.address, record.address if record else placed.address]))
        if not set(needed) <= set(members[name]):
            members[name] = needed
    return members


def _kept_out(before: Membership, context: Context) -> dict[str, str]:
    renamed = {host.record.name for host in context.hosts.values() if host.record}
    gone = before.members.keys() - {*context.fleet.members, *renamed}
    out = {**dict.fromkeys(gone, _UNLISTED), **before.out}
    for name in context.request.scope:
        node = context.fleet.nodes[name]
        if node.hold:
            out[name] = f"it is on hold: {node.hold}"
        elif name not in context.hosts and _is_behind(node, before, context):
            out[name] = _BEHIND
        else:
            out.pop(name, None)
    return dict(sorted(out.items()))


def _is_behind(node: NodeSpec, before: Membership, context: Context) -> bool:
    """Whether a host that is out of reach misses packages that those declared like it get."""
    if before.out.get(node.name) == _BEHIND:
        return True
    if context.once(ClusterEditions.of).loses_its_set(node.name, context):
        return True
    return any(other.packages == node.packages for other in context.once(_getting_other_packages))


def _getting_other_packages(context: Context) -> list[NodeSpec]:
    return [
        placed.node
        for placed in context.placements.values()
        if placed.host.current_env and gets_other_packages(placed, context)
    ]


def _keeping(
    before: Membership, after: Membership, keepers: Iterable[Host], head: str
) -> Iterator[Change]:
    if after != before:
        after = replace(after, serial=before.serial + 1)
    entry = Entry(layout.MEMBERSHIP, content=after.to_json())
    news = [f"keep {name} out: {why}" for name, why in after.out.items() if name not in before.out]
    for keeper in keepers:
        if not differing([entry], keeper):
            continue
        # The file goes last, so that after a killed run it is still seen to differ.
        actions: list[Action] = [Write([entry])]
        if keeper.name == head and keeper.has_our_service:
            actions.insert(0, Publish(after))
        yield Change(keeper.name, "; ".join(news) or "list the hosts", actions, Stage.ISSUE)
