"""Commands that a host runs to learn whether it still has what it offers."""

from collections.abc import Collection, Mapping
from dataclasses import field
from typing import Any

from rayfleet._declare.commands import parse_command, parse_entries, within
from rayfleet._declare.resources import BUILT_IN, parse_name
from rayfleet._declare.values import InvalidError, set_of, whole_number
from rayfleet._findings import nearest
from rayfleet._host.frozen import frozen

_seconds = whole_number(1, 86400)


@frozen
class Check:
    command: tuple[str, ...] = field(repr=False)
    guards: tuple[str, ...]
    """The resources that are withdrawn while it fails. With none, the whole node is."""
    every: int
    timeout: int


def parse_checks(value: object) -> dict[str, Check]:
    return parse_entries(value, "check", ("command", "guards", "every", "timeout"), _check)


def _check(fields: Mapping[str, Any]) -> Check:
    with within("guards"):
        guards = set_of(parse_name)(fields.get("guards"))
    with within("every"):
        every = _seconds(fields.get("every", 30))
    with within("timeout"):
        timeout = _seconds(fields.get("timeout", max(2, min(every, 10))))
    return Check(parse_command(fields.get("command", [])), guards, every, timeout)


def can_guard(guard: str, declared: Collection[str]) -> bool:
    return guard == "CPU" or (guard in declared and guard not in BUILT_IN)


def refuse_guard(guard: str, declared: Collection[str], *, complete: bool) -> None:
    """Say why it cannot be guarded. Unless `declared` is `complete`, it may yet be declared."""
    if guard in BUILT_IN:
        hint = "Guard CPU or a custom resource, or leave out guards to withdraw the whole node."
        raise InvalidError(f"{guard} cannot be guarded", hint)
    if complete:
        guess = nearest(guard, ["CPU", *sorted(set(declared).difference(BUILT_IN))])
        hint = f"Did you mean {guess}?" if guess else "Declare it in the host's ray_resources."
        raise InvalidError(f"it guards {guard}, which this host does not declare", hint)
