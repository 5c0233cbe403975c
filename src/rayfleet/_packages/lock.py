"""The cluster's lock: which version of each package goes in each environment of each host."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from rayfleet import _digest
from rayfleet._declare.packages import Packages
from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.editions import DEFAULT
from rayfleet._packages import sources
from rayfleet._packages.platform import Platform
from rayfleet._packages.urls import public

FORMATS = (1, 2, 3)
Versions = Mapping[str, str]


@frozen
class Wheel:
    """The file that is locked for a package."""

    file: str
    sha256: str
    build: str | None = None
    """A fingerprint of its content, unless an index vouches for its version."""
    source: str | None = None
    """If it was built: the commit, or the checksum of the sdist or the folder."""
    repository: str | None = None
    ref: str | None = None
    folder: str | None = None
    """From that of the first project that the hosts list."""

    @property
    def version(self) -> str:
        return str(parse_wheel_filename(self.file)[1])

    @property
    def is_from_sdist(self) -> bool:
        return bool(self.source) and not self.repository and not self.folder


Wheels = Mapping[str, Wheel]


def base_requirements(settings: Settings) -> list[str]:
    """What every environment has. uv builds it; with pip, it also serves the jobs' runtime_env."""
    extras = f"[{','.join(settings.extras)}]" if settings.extras else ""
    base = [f"ray{extras}=={settings.version}", "pip", "uv"]
    return [*base, "cryptography"] if settings.tls else base


@dataclass(frozen=True, order=True)
class Need:
    """What some hosts ask for. Hosts that ask alike share one resolution."""

    platform: Platform
    requirements: tuple[str, ...]
    own_checksums: tuple[str, ...] = ()
    own_wheels: tuple[Path, ...] = field(default=(), compare=False)
    sources: str = ""
    """A checksum of the projects, hashes, URLs and options, if there are any."""
    packages: Packages = field(default_factory=Packages, compare=False, repr=False)
    environment: str = DEFAULT
    """Each environment's versions are chosen apart from those of the others."""

    @classmethod
    def of(
        cls, node: NodeSpec, settings: Settings, platform: Platform, environment: str = DEFAULT
    ) -> Self:
        ours, packages = base_requirements(settings), node.every_environment[environment]
        if node.is_head and environment == DEFAULT:
            ours += settings.head_packages
        return cls(
            platform,
            tuple(sorted({*ours, *(public(r) if "@" in r else r for r in packages.requirements)})),
            tuple(sorted(map(_digest.of_file, packages.own_wheels))),
            packages.own_wheels,
            sources.of_packages(packages),
            packages,
            environment,
        )

    @classmethod
    def all_of(cls, node: NodeSpec, settings: Settings, platform: Platform) -> list[Self]:
        return [cls.of(node, settings, platform, name) for name in node.every_environment]

    @property
    def own_by_name(self) -> dict[str, Path]:
        return {parse_wheel_filename(wheel.name)[0]: wheel for wheel in self.own_wheels}

    def asks_like(self, other: "Need") -> bool:
        return self == replace(other, platform=self.platform)


@frozen
class Lock:
    sets: Mapping[Need, Versions] = field(default_factory=dict)
    pythons: Mapping[str, str] = field(default_factory=dict)
    """The exact release behind each `ray_python` that names a minor version."""
    wheels: Mapping[Need, Wheels] = field(default_factory=dict)
    """Format 1 has none."""
    earlier: Sequence["Lock"] = ()
    """The locks that came before, the latest first, for going back."""
    is_superseded: bool = False
    """An upgrade has come since this earlier lock, so no edit goes back to it."""

    def set_id(self, need: Need) -> str:
        """A name for a need's packages, whatever they are installed on."""
        built = {name: w.build for name, w in self.wheels.get(need, {}).items() if w.build}
        return _digest.short(need.environment, self.sets[need], built, need.own_checksums)[:8]

    def only(self, environments: Collection[str]) -> "Lock":
        """The part for these environments, with no past."""
        sets = {need: v for need, v in self.sets.items() if need.environment in environments}
        return Lock(sets, self.pythons, {n: w for n, w in self.wheels.items() if n in sets})

    def builds(self, need: Need) -> Mapping[str, str]:
        """A fingerprint of each package whose content can change under one name and version."""
        built = {name: w.build for name, w in self.wheels.get(need, {}).items() if w.build}
        return built | {name: _digest.of_file(wheel) for name, wheel in need.own_by_name.items()}

    def covers(self, need: Need) -> bool:
        """Only uv knows which other folders a project draws on, so the lock remembers them."""
        packages = need.packages
        return need in self.sets and all(
            sources.of_path((first / wheel.folder).resolve(), packages.inventory) == wheel.source
            for first in packages.folders[:1]
            for wheel in self.wheels.get(need, {}).values()
            if wheel.folder
        )

    def of_files(self, files: Mapping[Need, Iterable[Path]]) -> "Lock":
        """For these needs alone, with these files' checksums: a second build may have another."""

        def entry(need: Need, file: Path) -> tuple[str, Wheel]:
            name, sha256 = parse_wheel_filename(file.name)[0], _digest.of_file(file)
            locked = self.wheels.get(need, {}).get(name, Wheel(file.name, sha256))
            return name, replace(locked, file=file.name, sha256=sha256)

        wheels = {need: dict(entry(need, file) for file in files[need]) for need in files}
        return Lock({need: self.sets[need] for need in files}, self.pythons, wheels)

    def versions_near(self, need: Need) -> dict[str, str]:
        """All that is locked. Where builds differ, that of the hosts most like these."""
        return {
            name: v for other in self._nearest_last(need) for name, v in self.sets[other].items()
        }

    def wheels_near(self, need: Need) -> list[tuple[str, Wheel]]:
        """Each locked wheel after its name; those of the hosts most like these come last."""
        return [item for n in self._nearest_last(need) for item in self.wheels.get(n, {}).items()]

    def _nearest_last(self, need: Need) -> list[Need]:
        def likeness(other: Need) -> tuple[int, bool, bool]:
            differences = set(need.requirements) ^ set(other.requirements)
            return -len(differences), need.sources == other.sources, need.platform == other.platform

        return sorted(self.sets, key=likeness)

    def to_dict(self) -> dict[str, Any]:
        sets = [
            {
                "platform": str(need.platform),
                "requirements": list(need.requirements),
                "own_wheels": list(need.own_checksums),
                "packages": dict(sorted(self.sets[need].items())),
                **self._since_format_2(need),
                **({} if need.environment == DEFAULT else {"environment": need.environment}),
            }
            for need in sorted(self.sets)
        ]
        number = 2 if any(map(self._since_format_2, self.sets)) else 1
        data = {"format": number, "pythons": dict(sorted(self.pythons.items())), "sets": sets}
        if self.earlier or any("environment" in entry for entry in sets):
            data |= {"format": 3, "earlier": [lock.to_dict() for lock in self.earlier]}
        return data | {"superseded": True} if self.is_superseded else data

    def _since_format_2(self, need: Need) -> dict[str, Any]:
        wheels = {
            name: {key: value for key, value in vars(wheel).items() if value}
            for name, wheel in sorted(self.wheels.get(need, {}).items())
        }
        return {
            key: value for key, value in (("sources", need.sources), ("wheels", wheels)) if value
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str, where: str, host: str | None = None) -> Self:
        try:
            return cls._from_dict(json.loads(text))
        except (ValueError, KeyError, TypeError, RefusalError) as error:
            cause = error.findings[0].message if isinstance(error, RefusalError) else error
            hint = "Upgrade rayfleet or restore the file. Without it, versions are chosen afresh."
            message = f"cannot read the package lock {where}: {cause}"
            raise RefusalError(Finding(Code.FORMAT_UNKNOWN, host, message, hint)) from None

    @classmethod
    def _from_dict(cls, data: Mapping[str, Any]) -> Self:
        if data["format"] not in FORMATS:
            raise ValueError(f"it has format {data['format']}, and this release reads 1 to 3")
        sets, wheels = {}, {}
        for entry in map(dict, data["sets"]):
            need = Need(
                Platform.parse(entry["platform"]),
                tuple(entry["requirements"]),
                tuple(entry["own_wheels"]),
                sources=entry.get("sources", ""),
                environment=entry.get("environment", DEFAULT),
            )
            sets[need] = {name: str(Version(v)) for name, v in dict(entry["packages"]).items()}
            if locked := dict(entry.get("wheels", {})):
                wheels[need] = {name: _read_wheel(wheel) for name, wheel in locked.items()}
        earlier = tuple(map(cls._from_dict, data.get("earlier", ())))
        return cls(sets, dict(data["pythons"]), wheels, earlier, "superseded" in data)


def _read_wheel(data: Mapping[str, str]) -> Wheel:
    """Its name and checksum become a path in the cache."""
    wheel = Wheel(**data)
    parse_wheel_filename(wheel.file)
    if "/" in wheel.file or not re.fullmatch(r"[0-9a-f]{64}", wheel.sha256):
        raise ValueError(f"the entry of {wheel.file} is damaged")
    return wheel
