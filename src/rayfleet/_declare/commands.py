"""What apps and checks share: a map of named entries, each with a command."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from rayfleet._declare import env
from rayfleet._declare.values import InvalidError, as_map, as_text, leading_word, matching, one_of

T = TypeVar("T")


@contextmanager
def within(key: object) -> Iterator[None]:
    """Say where an error is, since the value cannot be shown."""
    try:
        yield
    except InvalidError as error:
        raise InvalidError(f"{leading_word(key)}: {error.cause}", error.hint, error.code) from None


def parse_entries(
    value: object, kind: str, keys: tuple[str, ...], build: Callable[[Mapping[str, Any]], T]
) -> dict[str, T]:
    """`build` gets each entry's keys that have a value."""
    parse_name = matching(r"[A-Za-z0-9][\w-]{0,62}", f"Name {kind}s with letters, digits, _ and -.")
    parse_key = one_of(*keys)
    entries = {}
    for name, entry in as_map(value).items():
        with within(name):
            if isinstance(entry, str | list):
                raise InvalidError(f"each {kind} is a map", "Write it like NAME: {command: ...}.")
            given = {parse_key(key): item for key, item in as_map(entry).items()}
            entries[parse_name(name)] = build(
                {key: item for key, item in given.items() if item not in (None, "")}
            )
    return entries


def parse_command(value: object) -> tuple[str, ...]:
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
