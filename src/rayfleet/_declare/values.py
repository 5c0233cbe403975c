"""Plain values, in the many spellings that YAML, INI and Jinja give them."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from rayfleet._declare import aliases
from rayfleet._declare.sources import VAULT_HINT
from rayfleet._findings import Code, Finding, nearest, some_of
from rayfleet._host.frozen import frozen

TRUE, FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
COMMENT = re.compile(r"(?<!\s)\s+[#;].*")
"""Under [group:vars], Ansible leaves one in the value."""
_CREDENTIALS = re.compile(r"(?<=://)\S*(?=@)|(?<=\w:)[^\s/]+(?=@)|(?<=\?)\w+=[^\s'\"]*")
_BRACKETED = re.compile(r"^\[(.*)\]$")
_TEMPLATE_FAILURES = {
    "facts": (
        Code.FACTS_NEEDED,
        "it uses facts, which were not gathered",
        "Set `ray_gather_facts: true` for all hosts to use facts.",
    ),
    "undefined": (
        Code.TEMPLATE_FAILED,
        "its Jinja uses something undefined",
        "Define it for this host, or give it a default(). If the braces are not Jinja, as in a "
        "prompt, put !unsafe before the text.",
    ),
    "vault": (Code.TEMPLATE_FAILED, "it cannot be decrypted", VAULT_HINT),
    "aliases": (Code.LIMIT_EXCEEDED, aliases.CAUSE, aliases.HINT),
    "jinja": (
        Code.TEMPLATE_FAILED,
        "its Jinja fails",
        "Correct the Jinja, or mark text that holds {{ as !unsafe.",
    ),
}


class InvalidError(ValueError):
    """A value cannot be used. `Problems.about` adds the host, the variable and the value."""

    def __init__(self, cause: str, hint: str, code: Code = Code.VALUE_INVALID) -> None:
        super().__init__(cause)
        self.cause, self.hint, self.code = cause, hint, code


@frozen
class Untemplated:
    """Stands in for a value that Ansible could not template."""

    cause: Literal["facts", "undefined", "vault", "aliases", "jinja"]
    detail: str = field(default="", repr=False)
    """Ansible's words, which may quote the value."""


class SpelledInt(int):
    """A number that remembers how the file spelled it: YAML reads `010` as 8."""

    spelling: str


class SpelledFloat(float):
    """A number that remembers how the file spelled it: YAML reads `1.10` as 1.1."""

    spelling: str


def spelled(number: float, spelling: str) -> float:
    if spelling == str(number):
        return number
    remembering = SpelledInt(number) if isinstance(number, int) else SpelledFloat(number)
    remembering.spelling = spelling
    return remembering


def as_written(value: object) -> str:
    return getattr(value, "spelling", None) or str(value)


def leading_word(key: object) -> str:
    """Enough of a key to find it by. After `KEY=` or `KEY:`, the rest may be a secret."""
    return re.sub(r"(?s)[^\w.-].*", "...", as_written(key))[:80]


@dataclass
class Problems:
    """Collects what is wrong with one host, so that all of it is reported together."""

    host: str
    facts_pending: bool = False
    """Facts are allowed but were not gathered, so values that use them are merely unknown."""
    waits_for_facts: bool = False
    """Some value is such a one."""
    findings: list[Finding] = field(default_factory=list)

    @contextmanager
    def about(self, subject: str, value: object = ...) -> Iterator[None]:
        """Record an InvalidError raised in the block. Leave out a value that may be secret."""
        try:
            yield
        except InvalidError as error:
            shown = "" if value is ... else f" = {_abbreviate(value)}"
            message = _showable(f"{subject}{shown}: {_redact(error.cause)}")
            has_comment = isinstance(value, str) and COMMENT.search(value)
            hint = (
                f"{error.hint} In INI, give a comment its own line." if has_comment else error.hint
            )
            self.findings.append(Finding(error.code, self.host, message, hint))

    def warn(self, code: Code, message: str, hint: str) -> None:
        self.findings.append(Finding(code, self.host, message, hint, "warning"))

    def is_known(self, subject: str, value: object, *, secret: bool = False) -> bool:
        """Whether a value was templated. If it was not and should have been, record why."""
        failures = dict.fromkeys(_located(subject, value))
        for place, failure in failures:
            if failure.cause == "facts" and self.facts_pending:
                self.waits_for_facts = True
                continue
            code, cause, hint = _TEMPLATE_FAILURES[failure.cause]
            detail = "" if secret or not failure.detail else f": {_redact(failure.detail)}"
            self.findings.append(Finding(code, self.host, f"{place}: {cause}{detail}", hint))
        return not failures


def scalars_in(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from scalars_in(item)
    else:
        yield value


def untemplated(value: object) -> list[Untemplated]:
    return [item for item in scalars_in(value) if isinstance(item, Untemplated)]


def _located(place: str, value: object) -> Iterator[tuple[str, Untemplated]]:
    """Each part that could not be templated, after the keys that lead to it."""
    if isinstance(value, Untemplated):
        yield place, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _located(f"{place}: {leading_word(key)}", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _located(f"{place}[{index}]", item)


def _redact(text: str) -> str:
    """Without the passwords and queries of URLs, whichever variable they were put in."""
    return _CREDENTIALS.sub("***", text) if len(text) <= 4096 else "(too long to show)"


def _showable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _abbreviate(value: object) -> str:
    shown = _redact(getattr(value, "spelling", None) or repr(value))
    return shown if len(shown) <= 80 else f"{shown[:77]}..."


def _from_json(text: str) -> object:
    return json.loads(text, parse_float=lambda number: spelled(float(number), number))


def _from_python(text: str) -> object:
    tree = ast.parse(text, mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, float):
            node.value = spelled(node.value, ast.get_source_segment(text, node) or "")
    return ast.literal_eval(tree)


def _decoded(value: object) -> object:
    """INI and `-e` deliver maps and lists as JSON or Python text, at times quoted twice."""
    if isinstance(value, str):
        for decode in (_from_json, _from_python):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                decoded = decode(value.strip())
                repr(decoded)  # a message could not show endless digits or brackets
                return _decoded(decoded)
    return value


def as_map(value: object) -> Mapping[Any, Any]:
    decoded = _decoded(value)
    if decoded is None or decoded == "":
        return {}
    if not isinstance(decoded, Mapping):
        hint = "Write a map, as in {name: 1}."
        if isinstance(decoded, str):
            hint = (
                "Write a map: in YAML with a space after each colon, and in INI or on a command "
                "line as quoted JSON: '{\"name\": 1}'."
            )
        raise InvalidError("this is not a map", hint)
    if run_on := [key for key, item in decoded.items() if item is None and ":" in str(key)]:
        raise InvalidError(
            f"a space is missing after the colon in {some_of([*map(leading_word, run_on)])}, "
            "so YAML reads a name with no value",
            "Write {name: 1}, not {name:1}.",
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


def as_items(value: object, separator: str = ",") -> list[Any]:
    """A list whose items hold no comma, and which may so be typed as `a, b` or, in INI, `[a,b]`."""
    items = []
    for item in as_list(value):
        if isinstance(item, str) and (re.search(separator, item) or _BRACKETED.fullmatch(item)):
            parts = re.split(separator, _BRACKETED.sub(r"\1", item))
            items += [part.strip() for part in parts if part.strip()]
        else:
            items.append(item)
    return items


def as_text(value: object) -> str:
    """Any scalar as the text that was written."""
    if isinstance(value, bool):
        return str(value).lower()
    if value is None:
        raise InvalidError("it has no value", 'Give it one, with a space after the colon, or "".')
    if not isinstance(value, str | int | float):
        raise InvalidError("this is not text", "Write a single value, in quotes.")
    if re.search(r"[\ud800-\udfff]", text := as_written(value)):
        raise InvalidError("this is not UTF-8", "Save the file, or type the value, as UTF-8.")
    return text


def as_name(value: object, code: Code = Code.VALUE_INVALID) -> str:
    """Text that must be exact, which a float or a boolean no longer is."""
    if value is None or isinstance(value, bool | float):
        kind = {bool: "a boolean", type(None): "null"}.get(type(value), "a float")
        hint = "Put it in quotes; on a host's line in INI, in both kinds: '\"text\"'."
        raise InvalidError(f"this was read as {kind}, not as text", hint, code)
    return as_text(value)


def as_bool(value: object) -> bool:
    text = as_text(value).lower()
    if text not in (*TRUE, *FALSE):
        raise InvalidError("this is not a boolean", "Write true or false.")
    return text in TRUE


def whole_number(low: int, high: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        match = re.fullmatch(r"([0-9]{1,18})(\.0)?", as_text(value).strip())
        if not match or not low <= int(match[1]) <= high:
            cause = "this is out of range" if match else "this is not a whole number"
            raise InvalidError(cause, f"Use a whole number from {low} to {high}.")
        return int(match[1])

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
            cause = f"{leading_word(text)} is unknown"
            raise InvalidError(cause, f"{suggestion}Use {', '.join(choices)}.")
        return text

    return parse


def set_of(parse_item: Callable[[object], Any]) -> Callable[[object], tuple[Any, ...]]:
    """A list whose order means nothing, so that reordering it changes nothing."""
    return lambda value: tuple(sorted({parse_item(item) for item in as_items(value)}))


def host_path(value: object) -> str:
    hint = "Use an absolute path with letters, digits and . _ - + @ only."
    path = Path(matching(r"/[\w.+@/-]+", hint)(value))
    if ".." in path.parts:
        raise InvalidError("the path holds `..`", hint)
    return str(path)


def local_path(value: object) -> Path:
    """A path on the controller; the caller anchors a relative one at the inventory."""
    text = as_text(value)
    if "://" in text:
        raise InvalidError("this is a URL, not a path", "Download it, and give its local path.")
    if not text.isprintable() or any(len(part.encode()) > 255 for part in text.split("/")):
        raise InvalidError("no file can have this name", "Give a path on this machine.")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise InvalidError("~ names no user of this machine", "Give the full path.") from None
