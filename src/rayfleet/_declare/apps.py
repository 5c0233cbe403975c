"""Long-running drivers that the head keeps up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rayfleet._declare import env
from rayfleet._declare.commands import parse_command, parse_entries, within
from rayfleet._declare.values import as_map, host_path


@dataclass(frozen=True)
class App:
    command: tuple[str, ...]
    working_dir: str | None
    env: dict[str, str]


def parse_apps(value: object) -> dict[str, App]:
    return parse_entries(value, "app", ("command", "working_dir", "env"), _app)


def _app(fields: Mapping[str, Any]) -> App:
    with within("working_dir"):
        working_dir = host_path(fields["working_dir"]) if fields.get("working_dir") else None
    variables = {}
    with within("env"):
        for key, item in as_map(fields.get("env")).items():
            with within(key):
                variables[env.parse_key(key)] = env.parse_value(key, item)
    return App(parse_command(fields.get("command") or []), working_dir, variables)
