"""What goes into a bundle: for the platforms of the hosts, or for those that were named."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from rayfleet._declare.software import HostPython, PythonVersion
from rayfleet._declare.spec import Fleet, NodeSpec
from rayfleet._packages import bundle
from rayfleet._packages.lock import Lock, Need
from rayfleet._packages.platform import Platform
from rayfleet._packages.pythons import Build
from rayfleet._packages.supply import Supply
from rayfleet._plan.observed import Host
from rayfleet._plan.placement import platform_of, python_for
from rayfleet._plan.survey import open_supply


def make(
    fleet: Fleet,
    names: Collection[str],
    hosts: Mapping[str, Host],
    platforms: Collection[str],
    folder: Path,
) -> Lock:
    """If the head was looked at and has a lock, the bundle keeps to it."""
    bundle.check_target(folder)
    head = hosts.get(fleet.head)
    supply = open_supply(fleet, head) if head else Supply(fleet.settings, None)
    needs, builds = defaultdict(list), set()
    for name in names:
        node = fleet.nodes[name]
        for platform, build in _targets(node, hosts.get(name), platforms, supply):
            needs[Need.of(node, fleet.settings, platform)].append(name)
            if build and isinstance(
                node.python, PythonVersion
            ):  # an archive is the user's to bring
                builds.add(build)
    supply.cover(needs, whole_cluster=True)
    lock = Lock({need: supply.lock.sets[need] for need in needs}, supply.lock.pythons)
    wheels = {w for need in needs for w in supply.wheels(need) if w not in need.own_wheels}
    bundle.write(folder, lock, [*wheels, *map(supply.archive, builds)])
    return lock


def _targets(
    node: NodeSpec, host: Host | None, platforms: Collection[str], supply: Supply
) -> Iterator[tuple[Platform, Build | None]]:
    if host:
        python = python_for(node, host, supply)
        yield platform_of(host, python), python.build
    for platform in map(Platform.parse, platforms):
        if isinstance(node.python, HostPython):
            yield platform, None
            continue
        # The Python that we put there is the one that counts.
        build = supply.python(node.python, platform.machine, node.name)
        if build.machine == platform.machine:
            yield Platform(build.machine, platform.glibc, build.version.rpartition(".")[0]), build
