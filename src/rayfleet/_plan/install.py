"""Whether a host needs its environment built, and what must be sent there for that."""

import tarfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from rayfleet import _digest
from rayfleet._packages.lock import Versions
from rayfleet._packages.supply import Supply
from rayfleet._plan.placement import Placement

# Wheels take about three times their size once unpacked and compiled, and arrive in an archive.
_GROWTH = 5
_MARGIN = 256 << 20
# Ray's libraries, under a package that they cannot be imported without.
_LIBRARIES = {
    "pyarrow": ("ray/data", "ray/rllib", "ray/train", "ray/tune"),
    "starlette": ("ray/serve",),
}


@dataclass(frozen=True)
class Install:
    """The arguments of the installing module, and the file to send ahead of it."""

    name: str
    python: str
    python_archive: str | None
    wheels: list[str]
    uncompiled: list[str]
    found: list[str] | None
    keep: list[str]
    checksums: dict[str, str]
    source: str | None
    room: int


def environment_fault(placed: Placement, name: str, versions: Versions) -> str | None:
    """Why the environment must be built, judging by the packages that are really in it."""
    found = placed.host.envs.get(name)
    if found is None:
        return f"build the environment {name}"
    if differences := sorted(_releases(versions) ^ _releases(dict(map(_split, found)))):
        return f"put the packages right: {', '.join(sorted({name for name, _ in differences}))}"
    return None


def _split(dist_info: str) -> tuple[str, str]:
    name, _, version = dist_info.rpartition("-")
    return name, version


def _releases(versions: Versions) -> set[tuple[str, str]]:
    return {(canonicalize_name(name), canonicalize_version(v)) for name, v in versions.items()}


def unusable_libraries(packages: Iterable[str]) -> list[str]:
    """Their folders hold a third of the source in `ray[default]`, so compiling them is slow."""
    present = set(map(canonicalize_name, packages))
    return [folder for need in _LIBRARIES if need not in present for folder in _LIBRARIES[need]]


def prepare_install(placed: Placement, name: str, supply: Supply, outbox: Path) -> Install:
    host, build = placed.host, placed.python.build
    wheels = supply.wheels(placed.need, placed.name)
    # The user's own wheel may have been rebuilt under the same name.
    files = {
        w.name: w
        for w in wheels
        if w.name not in host.wheels or w in placed.node.packages.own_wheels
    }
    if build and build.name not in host.pythons:
        files[build.name] = supply.archive(build)
    checksums = {filename: _digest.of_file(path) for filename, path in files.items()}
    delivery = _pack(files, outbox / f"{_digest.short(checksums)}.tar") if files else None
    found = host.envs.get(name)
    return Install(
        name=name,
        python=placed.python.path,
        python_archive=build.name if build else None,
        wheels=[wheel.name for wheel in wheels],
        uncompiled=unusable_libraries(supply.lock.sets[placed.need]),
        found=None if found is None else list(found),
        keep=[host.running_env] if host.running_env else [],
        checksums=checksums,
        source=str(delivery) if delivery else None,
        room=_MARGIN + _GROWTH * sum(path.stat().st_size for path in {*wheels, *files.values()}),
    )


def _pack(files: Mapping[str, Path], target: Path) -> Path:
    """One archive, and so one copy, for all hosts that lack the same files."""
    if not target.exists():
        with tarfile.open(target, "w", dereference=True) as archive:
            for name, path in files.items():
                archive.add(path, name)
    return target
