"""Plain values, in the many spellings that YAML, INI and Jinja give them."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rayfleet._findings import Code, Finding, nearest


class InvalidError(ValueError):
    """A value cannot be used. `Problems.about` adds the host, the variable and the value."""

    def __init__(self, cause: str, hint: str, code: Code = Code.VALUE_INVALID) -> None:
        super().__init__(cause)
        self.cause, self.hint, self.code = cause, hint, code


@dataclass(frozen=True)
class Untemplated:
    """Stands in for a value that Ansible could not template."""

    error: str
    needs_facts: bool


class SpelledInt(int):
    """A number that remembers how the file spelled it: YAML reads `010` as 8."""

    spelling: str


class SpelledFloat(float):
    """A number that remembers how the file spelled it: YAML reads `1.10` as 1.1."""

    spelling: str


@dataclass
class Problems:
    """Collects what is wrong with one host, so that all of it is reported together."""

    host: str
    facts_pending: bool = False
    """Facts are allowed but were not gathered, so values that use them are merely unknown."""
    findings: list[Finding] = field(default_factory=list)

    @contextmanager
    def about(self, subject: str, value: object = ...) -> Iterator[None]:
        """Record an InvalidError raised in the block. Leave out a value that may be secret."""
        try:
            yield
        except InvalidError as error:
            shown = "" if value is ... else f" = {_abbreviate(value)}"
            message = f"{subject}{shown}: {error.cause}"
            self.findings.append(Finding(error.code, self.host, message, error.hint))

    def warn(self, code: Code, message: str, hint: str) -> None:
        self.findings.append(Finding(code, self.host, message, hint, "warning"))

    def is_known(self, subject: str, value: object) -> bool:
        """Whether a value was templated. If it was not and should have been, record why."""
        failures = list(_untemplated(value))
        for failure in failures:
            if failure.needs_facts and self.facts_pending:
                continue
            code, hint = (
                (Code.FACTS_NEEDED, "Set `ray_gather_facts: true` for all hosts to use facts.")
                if failure.needs_facts
                else (Code.TEMPLATE_FAILED, "Correct the Jinja, or give the Vault password.")
            )
            self.findings.append(Finding(code, self.host, f"{subject}: {failure.error}", hint))
        return not failures


def _untemplated(value: object) -> Iterator[Untemplated]:
    if isinstance(value, Untemplated):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _untemplated(item)


def _abbreviate(value: object) -> str:
    shown = getattr(value, "spelling", None) or repr(value)
    return shown if len(shown) <= 80 else f"{shown[:77]}..."


def _decoded(value: object) -> object:
    """INI and `-e` deliver maps and lists as JSON or Python text, at times quoted twice."""
    if isinstance(value, str):
        for decode in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return _decoded(decode(value.strip()))
    return value


def as_map(value: object) -> Mapping[Any, Any]:
    decoded = _decoded(value)
    if decoded is None or decoded == "":
        return {}
    if not isinstance(decoded, Mapping):
        raise InvalidError(
            "this is not a map",
            "Write a map such as {name: 1}. On an INI host line, quote it: '{\"name\": 1}'.",
        )
    return decoded


def as_list(value: object) -> list[Any]:
    """A list, or a single item that stands for a list of one."""
    decoded = _decoded(value)
    if isinstance(decoded, list | tuple):
        return list(decoded)
    if isinstance(decoded, Mapping):
        raise InvalidError("this is a map, not a list", "Write a list such as [a, b].")
    return [] if decoded is None or decoded == "" else [value]


def as_text(value: object) -> str:
    """Any scalar as the text that was written."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise InvalidError("this is not text", "Write a single value, in quotes.")
    return getattr(value, "spelling", str(value))


def as_name(value: object, code: Code = Code.VALUE_INVALID) -> str:
    """Text that must be exact, which a float or a boolean no longer is."""
    if value is None or isinstance(value, bool | float):
        kind = {bool: "a boolean", type(None): "null"}.get(type(value), "a float")
        raise InvalidError(f"YAML read this as {kind}, not as text", "Put it in quotes.", code)
    return as_text(value)


def as_bool(value: object) -> bool:
    text = as_text(value).lower()
    if text not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise InvalidError("this is not a boolean", "Write true or false.")
    return text in ("true", "yes", "on", "1")


def whole_number(low: int, high: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        text = as_text(value)
        if not re.fullmatch(r"[0-9]{1,18}", text) or not low <= int(text) <= high:
            raise InvalidError("this is out of range", f"Use a whole number from {low} to {high}.")
        return int(text)

    return parse


def matching(pattern: str, hint: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        text = as_name(value)
        if not re.fullmatch(pattern, text, re.ASCII):
            raise InvalidError("this has the wrong form", hint)
        return text

    return parse


def one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        text = as_text(value)
        if text not in choices:
            guess = nearest(text, choices)
            suggestion = f"Did you mean {guess}? " if guess else ""
            raise InvalidError(f"{text} is unknown", f"{suggestion}Use {', '.join(choices)}.")
        return text

    return parse


def set_of(parse_item: Callable[[object], Any]) -> Callable[[object], tuple[Any, ...]]:
    """A list whose order means nothing, so that reordering it changes nothing."""
    return lambda value: tuple(sorted({parse_item(item) for item in as_list(value)}))


def host_path(value: object) -> str:
    hint = "Use an absolute path with letters, digits and . _ - + @ only."
    path = Path(matching(r"/[\w.+@/-]+", hint)(value))
    if ".." in path.parts:
        raise InvalidError("the path holds `..`", hint)
    return str(path)


def local_path(value: object) -> Path:
    """A path on the controller; the caller anchors a relative one at the inventory."""
    return Path(as_text(value)).expanduser()
