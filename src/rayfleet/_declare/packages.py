"""The packages that `ray_pip_packages` asks for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from rayfleet._declare import ray_pins
from rayfleet._declare.layers import layers_of, merge
from rayfleet._declare.requirements import Place, read_line
from rayfleet._declare.values import Problems, as_list, as_name
from rayfleet._declare.wanted import Fault, Named, OwnWheel, Wanted
from rayfleet._findings import Code, Finding

_NAME = "ray_pip_packages"
_Entries = tuple[tuple[str, str], ...]
"""Those of one layer, each after its origin."""


@dataclass(frozen=True)
class Packages:
    wanted: tuple[Wanted, ...] = field(default=(), repr=False)

    @cached_property
    def requirements(self) -> tuple[str, ...]:
        return tuple(sorted(item.text for item in self.wanted if isinstance(item, Named)))

    @cached_property
    def own_wheels(self) -> tuple[Path, ...]:
        return tuple(sorted(item.path for item in self.wanted if isinstance(item, OwnWheel)))

    @cached_property
    def _ray(self) -> tuple[Named | OwnWheel, ...]:
        return tuple(item for item in self.wanted if item.name == "ray")

    def clashes(self, host: str, ray_version: str) -> Iterator[Finding]:
        """What these ask for that the cluster's Ray rules out."""
        for origin, demand in ray_pins.clashing(self._ray, ray_version):
            yield Finding(
                Code.PACKAGES_UNRESOLVED,
                host,
                f"{origin} asks for {demand}, but ray_version is {ray_version}",
                f"Allow {ray_version} there, or set ray_version to a Ray that it allows.",
            )


def read_packages(variables: Mapping[str, object], base: Path, problems: Problems) -> Packages:
    layers = []
    for layer, value in layers_of(_NAME, variables):
        entries = []
        if problems.is_known(layer, value):
            with problems.about(layer):
                for index, entry in enumerate(as_list(value)):
                    with problems.about(origin := f"{layer}[{index}]"):
                        entries.append((origin, as_name(entry).strip()))
        layers.append((layer, tuple(entries)))
    packages, findings = _read(tuple(layers), base)
    problems.findings += (replace(finding, host=problems.host) for finding in findings)
    return packages


@cache
def _read(layers: tuple[tuple[str, _Entries], ...], base: Path) -> tuple[Packages, list[Finding]]:
    """Layered by the name of the package, once for all hosts that list the same."""
    problems = Problems("")
    by_layer: dict[str, dict[str, frozenset[Wanted]]] = {}
    for layer, entries in layers:
        by_name = by_layer[layer] = {}
        for origin, text in entries:
            items = _entry(text, Place(origin, base))
            problems.findings += _findings(origin, (i for i in items if isinstance(i, Fault)))
            for item in items:
                if not isinstance(item, Fault):
                    by_name[item.name] = by_name.get(item.name, frozenset()) | {item}
    merged = frozenset().union(*merge(_NAME, by_layer, problems).values())
    return Packages(tuple(sorted(merged, key=str))), problems.findings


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
