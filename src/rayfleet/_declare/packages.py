"""The packages that `ray_pip_packages` asks for."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

from rayfleet._declare import ray_pins
from rayfleet._declare.layers import layers_of, merge
from rayfleet._declare.requirements import Place, read_line
from rayfleet._declare.values import Problems, as_list, as_name
from rayfleet._declare.wanted import Fault, Local, Named, OwnWheel, Project, Wanted
from rayfleet._findings import Code, Finding
from rayfleet._host.frozen import frozen

T = TypeVar("T")
_NAME = "ray_pip_packages"
_Entries = tuple[tuple[str, str], ...]
"""Those of one layer, each after its origin."""


@frozen
class Packages:
    wanted: tuple[Wanted, ...] = field(default=(), repr=False)
    """In the order in which they were written. URLs among them may hold passwords."""
    inventory: Path | None = None

    def all(self, kind: type[T]) -> list[T]:
        return [item for item in self.wanted if isinstance(item, kind)]

    @cached_property
    def requirements(self) -> tuple[str, ...]:
        return tuple(sorted({item.text for item in self.all(Named)}))

    @cached_property
    def own_wheels(self) -> tuple[Path, ...]:
        return tuple(sorted(item.path for item in self.all(OwnWheel)))

    @cached_property
    def folders(self) -> list[Path]:
        """Those of projects. The first one's settings for uv apply to all."""
        paths = (item.path for item in self.wanted if isinstance(item, Project | Local))
        return [path for path in paths if path.is_dir()]

    @cached_property
    def _ray(self) -> tuple[ray_pins.Demand, ...]:
        return tuple(i for i in self.wanted if isinstance(i, ray_pins.Demand) and i.name == "ray")

    def clashes(self, host: str, ray_version: str) -> Iterator[Finding]:
        """What these ask for that the cluster's Ray rules out."""
        for origin, demand in ray_pins.clashing(self._ray, ray_version):
            yield Finding(
                Code.PACKAGES_UNRESOLVED,
                host,
                f"{origin} asks for {demand}, but ray_version is {ray_version}",
                ray_pins.hint(origin, demand, ray_version),
            )


def read_packages(
    variables: Mapping[str, object], base: Path, problems: Problems, name: str = _NAME
) -> Packages:
    layers = []
    for layer, value in layers_of(name, variables):
        entries = []
        if problems.is_known(layer, value):
            with problems.about(layer):
                for index, entry in enumerate(as_list(value)):
                    with problems.about(origin := f"{layer}[{index}]"):
                        entries.append((origin, as_name(entry).strip()))
        layers.append((layer, tuple(entries)))
    packages, findings = _read(name, tuple(layers), base)
    problems.findings += (replace(finding, host=problems.host) for finding in findings)
    return packages


@cache
def _read(
    name: str, layers: tuple[tuple[str, _Entries], ...], base: Path
) -> tuple[Packages, list[Finding]]:
    """Layered by the name of the package, once for all hosts that list the same."""
    problems = Problems("")
    by_layer: dict[str, dict[str, dict[Wanted, None]]] = {}
    for layer, entries in layers:
        by_name = by_layer[layer] = {}
        for origin, text in entries:
            items = _entry(text, Place(origin, base))
            problems.findings += _findings(origin, (i for i in items if isinstance(i, Fault)))
            _warn_of_namesake(origin, text, base, problems)
            for item in items:
                if not isinstance(item, Fault):
                    by_name.setdefault(_key(item), {})[item] = None
    merged = merge(name, by_layer, problems)
    written = (item for layer in by_layer.values() for alike in layer.values() for item in alike)
    wanted = tuple(dict.fromkeys(item for item in written if item in merged[_key(item)]))
    return Packages(wanted, base.resolve()), problems.findings


def _key(item: Wanted) -> str:
    """Packages replace their namesakes in lower layers. Everything else adds up."""
    return (isinstance(item, Named | OwnWheel | Local) and item.name) or repr(item)


def _warn_of_namesake(origin: str, text: str, base: Path, problems: Problems) -> None:
    if re.fullmatch(r"\w[\w-]{,99}", text) and os.path.isfile(base / text / "pyproject.toml"):  # noqa: PTH113
        message = f"{origin}: {text} is taken from the index, not from the folder {base / text}"
        problems.warn(Code.VALUE_INVALID, message, f"Write ./{text} if you mean the folder.")


@cache
def _entry(text: str, place: Place) -> tuple[Wanted | Fault, ...]:
    return tuple(read_line(text, place))


def _findings(entry: str, faults: Iterable[Fault]) -> Iterator[Finding]:
    """Lines that have the same fix make one finding, since a frozen list may have hundreds."""
    lines = Problems("")
    for fault in faults:
        with lines.about(fault.origin if fault.origin == entry else f"{entry}: {fault.origin}"):
            raise fault.error
    alike = defaultdict(list)
    for finding in lines.findings:
        alike[finding.code, finding.hint].append(finding)
    for first, *more in alike.values():
        evidence = tuple(finding.message.removeprefix(f"{entry}: ") for finding in more)
        message = f"{first.message}; and {len(more)} more like it" if more else first.message
        yield replace(first, message=message, evidence=evidence)
