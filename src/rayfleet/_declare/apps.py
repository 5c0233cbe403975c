"""What the cluster is there to run: drivers, Serve applications, and commands on a schedule."""

import os
from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Any, Literal

from rayfleet._declare import env, files, serve_config
from rayfleet._declare.commands import parse_command, parse_entries, within
from rayfleet._declare.schedules import parse_schedule
from rayfleet._declare.values import (
    InvalidError,
    as_map,
    as_name,
    host_path,
    local_path,
    set_of,
    whole_number,
)
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.editions import DEFAULT

_KEYS = (
    "environment",
    "command",
    "working_dir",
    "env",
    "source",
    "serve",
    "schedule",
    "timeout",
    "files",
)


@frozen
class App:
    command: tuple[str, ...]
    working_dir: str | None
    env: dict[str, str]
    source: Path | None = None
    serve: Mapping[str, Any] | None = None
    schedule: str | None = None
    timeout: int = 300
    """Seconds for a Serve application to get healthy."""
    environment: str = DEFAULT
    time_limit: int | None = None
    """Seconds that a scheduled run may take. The inventory calls this `timeout` too."""
    files: tuple[str, ...] = ()
    """Names in `ray_files`."""
    content: str | None = field(default=None, compare=False)
    """A name for what is in the source."""
    version: str | None = field(default=None, compare=False)
    """A name for all of this."""
    serve_file: serve_config.ServeFile | None = field(default=None, compare=False)
    """The file that `serve` comes from, if the inventory names one."""

    @property
    def kind(self) -> Literal["serve", "schedule", "command"]:
        return "serve" if self.serve else "schedule" if self.schedule else "command"

    @property
    def is_bare(self) -> bool:
        """It is only a command, which systemd runs with no help of ours."""
        return self.kind == "command" and not self.source and not self.files


def parse_apps(value: object) -> dict[str, App]:
    return parse_entries(value, "app", _KEYS, _app)


def _app(fields: Mapping[str, Any]) -> App:
    parsers: Mapping[str, Any] = {
        "working_dir": host_path,
        "env": _env,
        "source": local_path,
        "schedule": parse_schedule,
        "environment": as_name,
        "timeout": whole_number(1, 86400 if "serve" in fields else 365 * 86400),
        "files": set_of(files.parse_name),
    }
    parsed: dict[str, Any] = {"working_dir": None, "env": {}}
    for key in filter(fields.__contains__, parsers):
        with within(key):
            parsed[key] = parsers[key](fields[key])
    if "serve" not in fields:
        if "timeout" in parsed and "schedule" not in parsed:
            raise InvalidError("timeout is for an app with serve or a schedule", "Take it out.")
        parsed["time_limit"] = parsed.pop("timeout", None)
        return App(parse_command(fields.get("command") or []), **parsed)
    if other := next(filter(fields.__contains__, ("command", "schedule", "working_dir")), None):
        raise InvalidError(f"an app with serve has no {other}", "Make two apps of it.")
    with within("serve"):
        if _is_file_name(serve := fields["serve"]):
            return App((), serve_file=serve_config.ServeFile(local_path(serve)), **parsed)
        config = serve_config.parse_config(serve, has_source="source" in parsed)
    return App((), serve=config, **parsed)


def _is_file_name(serve: object) -> bool:
    """Other text is a map, as INI and `-e` deliver it."""
    return isinstance(serve, str) and "{" not in serve


def anchored(app: App, name: str, base: Path) -> App:
    """The app with its paths starting at `base`, and with its Serve file read."""
    if app.source:
        app = replace(app, source=Path(os.path.realpath(base / app.source)))
    if not app.serve_file:
        return app
    path = Path(os.path.realpath(base / app.serve_file.path))
    with within(name), within("serve"):
        entry, file = serve_config.read_file(path, name)
        with within(path.name):
            config = serve_config.parse_config(entry, has_source=app.source is not None)
    return replace(app, serve=config, serve_file=file)


def _env(value: object) -> dict[str, str]:
    variables = {}
    for key, item in as_map(value).items():
        with within(key):
            variables[env.parse_key(key)] = env.parse_value(key, item)
    return variables
