"""Long-running drivers that the head keeps up."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rayfleet._declare import env
from rayfleet._declare.values import (
    InvalidError,
    as_map,
    as_text,
    host_path,
    leading_word,
    matching,
    one_of,
)


@dataclass(frozen=True)
class App:
    command: tuple[str, ...]
    working_dir: str | None
    env: dict[str, str]


def parse_apps(value: object) -> dict[str, App]:
    parse_name = matching(r"[A-Za-z0-9][\w-]{0,62}", "Name apps with letters, digits, _ and -.")
    apps = {}
    for key, fields in as_map(value).items():
        with _within(key):
            apps[parse_name(key)] = _app(fields)
    return apps


@contextmanager
def _within(key: object) -> Iterator[None]:
    """Say where an error is, since the value cannot be shown."""
    try:
        yield
    except InvalidError as error:
        raise InvalidError(f"{leading_word(key)}: {error.cause}", error.hint, error.code) from None


def _app(value: object) -> App:
    if isinstance(value, str | list):
        raise InvalidError("an app is a map", "Write it like {command: python pipeline.py}.")
    parse_field = one_of("command", "working_dir", "env")
    fields = {parse_field(key): item for key, item in as_map(value).items()}
    with _within("working_dir"):
        working_dir = host_path(fields["working_dir"]) if fields.get("working_dir") else None
    variables = {}
    with _within("env"):
        for key, item in as_map(fields.get("env")).items():
            with _within(key):
                variables[env.parse_key(key)] = env.parse_value(key, item)
    return App(_command(fields.get("command") or []), working_dir, variables)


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
    return tuple(env.parse_value("command", word) for word in words)
