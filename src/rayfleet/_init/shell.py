"""Cut a shell script into simple commands, without running any of it.

shlex unquotes the words. It cannot also cut them, since it forgets what was quoted, and that is
the difference between `'numpy<2'` and a redirection, or between `'$5'` and a variable.
"""

import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from rayfleet._host.frozen import frozen
from rayfleet._init.draft import NotCarriedError

_COMPUTED = "\0"
"""Ends each word whose value only a shell could tell. No real argument can contain it."""

_SUBSTITUTION = r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|`[^`]*`"
_QUOTED = rf"""'[^']*'|\\.|"(?>{_SUBSTITUTION}|\\.|[^"\\])*+" """
_TOKEN = re.compile(
    rf"""
      (?P<blank>       [^\S\n]+ | \#[^\n]* | \\\s )  # YAML may fold a continued line
    | (?P<document>    << )
    | (?P<redirection> (?:\d*|&) [<>]+ &? )
    | (?P<separator>   (?:&& | \|\|) \s* | [;&|()\n] )
    | (?P<word>        (?: {_QUOTED} | {_SUBSTITUTION} | [<>]= | [^\s;&|()<>'"`\\] )+ )
    | (?P<unbalanced>  . )
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTATION = re.compile(_QUOTED, re.VERBOSE | re.DOTALL)
_EXPANSION = re.compile(r"[$`]|(?:^|[=:])~(?!=)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
_BRANCHES = {"if", "case", "for", "while", "until", "test", "[", "[[", "{", "function"}
_UNBALANCED = "its quotes are not balanced"
_BRANCHING = "what it does depends on the host; set the variables on the hosts concerned"


@frozen
class Command:
    words: tuple[str, ...]
    is_fallback: bool = False
    """It follows `||`, so that it may never have run."""

    @property
    def program(self) -> str:
        return basename(self.words[0])

    def __str__(self) -> str:
        return shown(*self.words)


def commands(script: str) -> list[Command]:
    """The commands in order, without their redirections, and with `bash -c` opened up."""
    found = []
    for command in _cut(script):
        match command.words:
            case (first, *_) if first in _BRANCHES:
                raise NotCarriedError(_BRANCHING)
            case (_, option, inner) if (
                command.program in ("bash", "sh")
                and re.fullmatch("-[il]*c", option)
                and not command.is_fallback
            ):
                found += commands(inner.removesuffix(_COMPUTED))
            case (_, *_):
                found.append(command)
    return found


def literal(word: str) -> str:
    if word.endswith(_COMPUTED):
        raise NotCarriedError("the shell computes this value; write it out in the inventory")
    return word


def assignment(word: str) -> tuple[str, str] | None:
    name, _, value = word.partition("=")
    return (name, value) if _ASSIGNMENT.match(word) else None


def basename(word: str) -> str:
    return PurePosixPath(word.removesuffix(_COMPUTED)).name


def shown(*words: str) -> str:
    """The words on one line, for a message."""
    return " ".join(" ".join(words).replace(_COMPUTED, "").split())


def _cut(script: str) -> Iterator[Command]:
    words: list[str] = []
    is_fallback = is_redirected = False
    for token in _TOKEN.finditer(script):
        match token.lastgroup:
            case "unbalanced":
                raise NotCarriedError(_UNBALANCED)
            case "document":
                raise NotCarriedError("here-documents are not read")
            case "redirection":
                is_redirected = True
            case "word" if is_redirected:
                is_redirected = False
            case "word":
                words.append(_unquote(token[0]))
            case "separator" if is_fallback and token[0] == "(":
                raise NotCarriedError(_BRANCHING)
            case "separator":
                yield Command(tuple(words), is_fallback)
                words, is_fallback = [], token[0].startswith("||")
    yield Command(tuple(words), is_fallback)


def _unquote(word: str) -> str:
    try:
        text = " ".join(shlex.split(_QUOTATION.sub(_joined, word)))
    except ValueError as error:
        raise NotCarriedError(_UNBALANCED) from error
    exposed = _QUOTATION.sub(_still_expanded, word)
    return text + _COMPUTED if _EXPANSION.search(exposed) else text


def _joined(quoted: re.Match[str]) -> str:
    """Without the line continuations, which single quotes alone keep."""
    return quoted[0] if quoted[0].startswith("'") else re.sub(r"(\\\\)|\\\n", r"\1", quoted[0])


def _still_expanded(quoted: re.Match[str]) -> str:
    """What the shell expands in spite of these quotes."""
    return quoted[0].replace("~", "") if quoted[0].startswith('"') else "_"
