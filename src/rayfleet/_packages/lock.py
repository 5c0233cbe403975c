"""The cluster's one lock: which version of each package goes on each kind of host."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from rayfleet import _digest
from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._packages.platform import Platform

FORMAT = 1
Versions = Mapping[str, str]


@dataclass(frozen=True, order=True)
class Need:
    """What some hosts ask for. Hosts that ask alike share one resolution."""

    platform: Platform
    requirements: tuple[str, ...]
    own_checksums: tuple[str, ...] = ()
    own_wheels: tuple[Path, ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, node: NodeSpec, settings: Settings, platform: Platform) -> Self:
        extras = f"[{','.join(settings.extras)}]" if settings.extras else ""
        # uv builds the environment; with pip, it also serves the jobs' runtime_env.
        ours = [f"ray{extras}=={settings.version}", "pip", "uv", *["cryptography"] * settings.tls]
        checksums = tuple(sorted(map(_digest.of_file, node.packages.own_wheels)))
        return cls(
            platform,
            tuple(sorted({*ours, *node.packages.requirements})),
            checksums,
            node.packages.own_wheels,
        )

    @property
    def own_by_name(self) -> dict[str, Path]:
        return {parse_wheel_filename(wheel.name)[0]: wheel for wheel in self.own_wheels}

    def asks_like(self, other: "Need") -> bool:
        return (self.requirements, self.own_checksums) == (other.requirements, other.own_checksums)


@dataclass(frozen=True)
class Lock:
    sets: Mapping[Need, Versions] = field(default_factory=dict)
    pythons: Mapping[str, str] = field(default_factory=dict)
    """The exact release behind each `ray_python` that names a minor version."""

    def builds(self, need: Need) -> Mapping[str, str]:
        """A fingerprint of each package whose content can change under one name and version."""
        return {name: _digest.of_file(wheel) for name, wheel in need.own_by_name.items()}

    def versions_near(self, need: Need) -> dict[str, str]:
        """All that is locked. Where builds differ, that of the hosts most like these."""

        def likeness(other: Need) -> tuple[int, bool]:
            differences = set(need.requirements) ^ set(other.requirements)
            return -len(differences), need.platform == other.platform

        nearest_last = sorted(self.sets, key=likeness)
        return {name: v for other in nearest_last for name, v in self.sets[other].items()}

    def to_dict(self) -> dict[str, Any]:
        sets = [
            {
                "platform": str(need.platform),
                "requirements": list(need.requirements),
                "own_wheels": list(need.own_checksums),
                "packages": dict(sorted(self.sets[need].items())),
            }
            for need in sorted(self.sets)
        ]
        return {"format": FORMAT, "pythons": dict(sorted(self.pythons.items())), "sets": sets}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str, where: str, host: str | None = None) -> Self:
        try:
            data = json.loads(text)
            if data["format"] != FORMAT:
                raise ValueError(f"it has format {data['format']}, and this release reads {FORMAT}")
            sets = {
                Need(
                    Platform.parse(entry["platform"]),
                    tuple(entry["requirements"]),
                    tuple(entry["own_wheels"]),
                ): {name: str(Version(v)) for name, v in dict(entry["packages"]).items()}
                for entry in data["sets"]
            }
            return cls(sets, dict(data["pythons"]))
        except (ValueError, KeyError, TypeError, RefusalError) as error:
            cause = error.findings[0].message if isinstance(error, RefusalError) else error
            hint = "Upgrade rayfleet or restore the file. Without it, versions are chosen afresh."
            message = f"cannot read the package lock {where}: {cause}"
            raise RefusalError(Finding(Code.FORMAT_UNKNOWN, host, message, hint)) from None
