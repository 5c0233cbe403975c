"""A host's variables, and the fields that they fill."""

import os
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rayfleet._declare import apps
from rayfleet._declare.catalog import LAYERED, Variable
from rayfleet._declare.layers import layers_of, merge
from rayfleet._declare.values import Problems
from rayfleet._findings import Finding
from rayfleet._host.frozen import frozen

T = TypeVar("T")
_UNUSABLE = object()


@frozen
class HostVariables:
    """What Ansible knows of a host, templated and in plain types."""

    name: str
    values: Mapping[str, object]
    """Our variables, and the SSH address if it could not be templated."""
    other_names: Collection[str] = ()
    """The other variables whose names start with "ray"."""
    ssh_address: str = ""
    route: tuple[object, ...] = ()
    """Whatever else tells two SSH targets at one address apart, such as the port."""
    base: Path = Path()
    has_facts: bool = False
    set_by_tasks: Collection[str] = ()
    """The variables that come from set_fact or include_vars, which only a play's hosts have run."""
    of_files: Collection[Finding] = ()
    """What is wrong with the inventory's files of variables. All hosts have the same."""
    already_read: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)
    """For `read_once`. The hosts of a fleet share it."""

    def given(self, name: str) -> dict[str, object]:
        """The variable and its layers, as far as they are set."""
        values = (
            layers_of(name, self.values) if name in LAYERED else [(name, self.values.get(name))]
        )
        return {key: value for key, value in values if value not in (None, "")}

    def gives(self, variable: Variable) -> bool:
        return bool(self.given(variable.name))

    def read_once(
        self, name: str, problems: Problems, read: Callable[[Mapping[str, object], Problems], T]
    ) -> T:
        """What `read` makes of a variable, or made of the same objects for another host."""
        given = self.given(name)
        key = name, self.base, problems.facts_pending, *((k, id(v)) for k, v in given.items())
        if key not in self.already_read:
            own = Problems(self.name, problems.facts_pending)
            self.already_read[key] = read(given, own), own, given  # `given` keeps the ids in use
        result: T
        result, own, _ = self.already_read[key]
        problems.findings += (replace(finding, host=problems.host) for finding in own.findings)
        problems.waits_for_facts |= own.waits_for_facts
        return result


def read_fields(
    table: Mapping[str, Variable], host: HostVariables, problems: Problems
) -> dict[str, Any]:
    """Those of the table's fields that the host gives a usable value."""
    fields = {}
    for name, variable in table.items():
        if host.gives(variable):
            parsed = host.read_once(variable.name, problems, partial(_read, variable, host.base))
            if parsed is not _UNUSABLE:
                fields[name] = parsed
    return fields


def _read(variable: Variable, base: Path, given: Mapping[str, object], problems: Problems) -> Any:
    layers = {}
    for name, value in given.items():
        if problems.is_known(name, value, secret=variable.secret):
            with problems.about(name, ... if variable.secret else value):
                layers[name] = _anchored(variable.parse(value), base)
    if len(layers) < len(given):
        return _UNUSABLE
    if variable.name in LAYERED:
        return merge(variable.name, layers, problems)
    return layers[variable.name]


def _anchored(parsed: Any, base: Path) -> Any:
    """A path on the controller starts at the inventory."""
    if isinstance(parsed, Path):
        return Path(os.path.realpath(base / parsed))
    if isinstance(parsed, dict):
        return {
            name: apps.anchored(item, name, base)
            if isinstance(item, apps.App)
            else _anchored(item, base)
            for name, item in parsed.items()
        }
    return parsed
