"""Requirements on Ray that `ray_version` does not meet."""

from collections.abc import Iterator
from functools import cache
from itertools import product

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from rayfleet._declare.wanted import Constraint, Named, OwnWheel

Demand = Named | Constraint | OwnWheel

# Offline, a host could be any of these.
_HOSTS = [
    {
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": machine,
        "python_version": f"3.{minor}",
        "python_full_version": f"3.{minor}.0",
    }
    for machine, minor in product(("x86_64", "aarch64"), range(9, 16))
]


def clashing(lines: tuple[Demand, ...], version: str) -> Iterator[tuple[str, str]]:
    """The origin and the demand of each, if together they rule the version out on any host."""
    ruled_out = [(line, _ruled_out(_demand(line), version)) for line in lines]
    if len(frozenset().union(*(hosts for _, hosts in ruled_out))) == len(_HOSTS):
        yield from ((line.origin, _demand(line)) for line, hosts in ruled_out if hosts)


def _demand(line: Demand) -> str:
    if isinstance(line, OwnWheel):
        return f"ray=={parse_wheel_filename(line.path.name)[1].public}"
    return line.text


@cache
def _ruled_out(demand: str, version: str) -> frozenset[int]:
    requirement = Requirement(demand)
    # A local build, as in 2.61.0+site, counts as its version.
    if requirement.specifier.contains(version) or f"=={version}+" in demand:
        return frozenset()
    marker = requirement.marker
    return frozenset(i for i, host in enumerate(_HOSTS) if not marker or marker.evaluate(host))
