"""How packages take part in a run."""

from collections.abc import Iterator
from dataclasses import replace

from rayfleet._change.context import Context
from rayfleet._change.entries import differing
from rayfleet._change.feature import Feature, Look
from rayfleet._change.phases import Change, Stage
from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._features.packages import deploying, verifying
from rayfleet._features.packages.deploying import HostEnvironments
from rayfleet._features.packages.editions import ClusterEditions
from rayfleet._findings import Finding
from rayfleet._host.packages.environments import HOOK, FindInstalled, Installed
from rayfleet._host.system.writing import Write
from rayfleet._host.wire import layout
from rayfleet._host.wire.editions import link
from rayfleet._host.wire.entry import Entry
from rayfleet._host.wire.messages import Call
from rayfleet._observe.host import Host, Hosts
from rayfleet._observe.placement import Placement
from rayfleet._report import Report


class PackagesFeature(Feature):
    paths = (
        *(layout.LOCK, layout.EDITIONS, layout.CURRENT, f"{layout.NAMED}/*"),
        f"{layout.ENVS}/*/lib/*/site-packages/{HOOK}",
        f"{layout.OFFERS}/env/*",
    )

    def questions(self, node: NodeSpec, settings: Settings) -> Iterator[Call[object]]:
        yield FindInstalled()

    def needed_paths(self, node: NodeSpec, host: Host, settings: Settings) -> list[str]:
        return [layout.EDITIONS, *map(link, node.every_environment)]

    def advise(self, refusal: Finding, hosts: Hosts) -> Finding:
        """Names a Python that all hosts have, where Ray has no wheel for their usual one."""
        if refusal.subject != "ray_python":
            return refusal
        for version in refusal.expected or ():
            if all(version in host.facts(Installed).other_pythons for host in hosts.values()):
                line = f"`ray_python: python{version}`"
                hint = f"Every host has one that fits: set {line} for the group all."
                return replace(refusal, hint=hint)
        return refusal

    def host_changes(self, placed: Placement, context: Context) -> Iterator[Change]:
        return HostEnvironments(placed, context).changes()

    def cluster_changes(self, context: Context) -> Iterator[Change]:
        cluster = context.once(ClusterEditions.of)
        cluster.refuse_to_leave_hosts_behind(context)
        yield from deploying.changes_of_heads_outside_the_run(context, Stage.PUBLISH)
        # If an app does not get healthy on new packages, the lock stays as it was too.
        head = context.placements.get(context.fleet.head)
        is_late = head and HostEnvironments(head, context).stage is Stage.PUBLISH
        stage = (
            Stage.PUBLISH if is_late and any(map(cluster.moves, cluster.current)) else Stage.COMMIT
        )
        lock = Entry(layout.LOCK, content=context.supply.lock.to_json(), take_over=True)
        for keeper in context.keepers:
            if differing([lock], keeper):
                yield Change(keeper.name, "keep the package lock", [Write([lock])], stage)

    def verify(self, look: Look) -> Iterator[Finding]:
        return verifying.check(look)

    def describe(self, report: Report, look: Look) -> Report:
        return verifying.describe(report, look.cluster)
