"""Long-running drivers that the head keeps up."""

import shlex
from dataclasses import dataclass

from rayfleet._declare import env
from rayfleet._declare.values import InvalidError, as_map, as_text, host_path, matching, one_of


@dataclass(frozen=True)
class App:
    command: tuple[str, ...]
    working_dir: str | None
    env: dict[str, str]


def parse_apps(value: object) -> dict[str, App]:
    parse_name = matching(r"[A-Za-z0-9][\w-]{0,62}", "Name apps with letters, digits, _ and -.")
    apps = {}
    for key, fields in as_map(value).items():
        try:
            apps[parse_name(key)] = _app(fields)
        except InvalidError as error:
            raise InvalidError(f"app {key}: {error.cause}", error.hint, error.code) from None
    return apps


def _app(value: object) -> App:
    parse_field = one_of("command", "working_dir", "env")
    fields = {parse_field(key): item for key, item in as_map(value).items()}
    return App(
        command=_command(fields.get("command") or []),
        working_dir=host_path(fields["working_dir"]) if fields.get("working_dir") else None,
        env={
            env.parse_key(key): env.parse_value(key, item)
            for key, item in as_map(fields.get("env")).items()
        },
    )


def _command(value: object) -> tuple[str, ...]:
    hint = "Write the command as a list of words, or like `python pipeline.py --fast`."
    if isinstance(value, list):
        words = [as_text(word) for word in value]
    else:
        try:
            words = shlex.split(as_text(value))
        except ValueError as error:
            raise InvalidError(f"the command cannot be split: {error}", hint) from None
        if operators := {"&&", "||", "|", ";", ">", ">>", "<", "&"}.intersection(words):
            cause = f"no shell runs the command, so {min(operators)} would be an argument"
            raise InvalidError(cause, "Write [sh, -c, '...'] to get a shell.")
    if not words:
        raise InvalidError("it has no command", hint)
    return tuple(words)
