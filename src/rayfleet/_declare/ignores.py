"""Lists of files to leave out, as git reads a .gitignore and as Ray reads a .rayignore."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from rayfleet._declare import wildcards
from rayfleet._declare.values import InvalidError
from rayfleet._findings import Code
from rayfleet._host.frozen import frozen

MOST_PATTERNS = 10_000
LONGEST_PATTERN = 1024
_ESCAPE_OR_LAST_SPACES = re.compile(r"(\\.)| +\Z")


@frozen
class Pattern:
    expression: re.Pattern[str]
    keeps: bool
    """It starts with `!`."""
    is_for_folders: bool
    """It ends with a slash."""

    @classmethod
    def parse(cls, line: str) -> Self:
        line = _ESCAPE_OR_LAST_SPACES.sub(r"\1", line)
        text = line.removeprefix("!").removesuffix("/")
        from_top = text.removeprefix("/") if "/" in text else f"**/{text}"
        expression = re.compile(wildcards.translate(from_top))
        return cls(expression, line.startswith("!"), line.endswith("/"))


@frozen
class Patterns:
    """One list. Of its patterns that match a path, the last decides."""

    folder: Path
    patterns: tuple[Pattern, ...]

    @classmethod
    def of(cls, folder: Path, lines: Iterable[str], origin: str = "the list") -> Self:
        lines = [_bytewise(line) for line in lines if line and not line.startswith("#")]
        if len(lines) > MOST_PATTERNS or any(len(line) > LONGEST_PATTERN for line in lines):
            cause = f"{origin} is past the limit of {MOST_PATTERNS} patterns"
            cause += f" of {LONGEST_PATTERN} bytes each"
            raise InvalidError(cause, "List folders, or use wildcards.", Code.LIMIT_EXCEEDED)
        return cls(folder, tuple(map(Pattern.parse, lines)))

    def git_ignores(self, path: Path, *, is_folder: bool) -> bool | None:
        """None if no pattern matches."""
        text = self._text(path)
        for pattern in reversed(self.patterns):
            if (is_folder or not pattern.is_for_folders) and pattern.expression.fullmatch(text):
                return not pattern.keeps
        return None

    def ray_ignores(self, path: Path, *, is_folder: bool) -> bool:
        """To Ray, `data/` means all that is in data, so that `!data/keep.txt` has an effect."""
        text = self._text(path)
        may_keep_some = is_folder and any(pattern.keeps for pattern in self.patterns)
        # Without the last slash, only the folders above the path can match.
        folders = text if is_folder and not may_keep_some else text[:-1]
        for pattern in reversed(self.patterns):
            if pattern.is_for_folders:
                found = pattern.expression.match(folders)
            elif pattern.keeps:
                found = pattern.expression.fullmatch(text)
            else:
                found = pattern.expression.match(text)
            if found:
                return not pattern.keeps
        return False

    def _text(self, path: Path) -> str:
        return _bytewise("/".join(path.parts[len(self.folder.parts) :]) + "/")


def in_folder(folder: Path, name: str) -> list[Patterns]:
    """The list in the folder's file of that name, if there is one."""
    if not (file := folder / name).is_file():
        return []
    text = file.read_text("utf-8-sig", "surrogateescape")
    return [Patterns.of(folder, text.split("\n"), str(file))]


def git_ignores(path: Path, lists: Sequence[Patterns], *, is_folder: bool) -> bool:
    """The last list that has a say decides. Folders above the path are taken to be kept."""
    verdicts = (patterns.git_ignores(path, is_folder=is_folder) for patterns in reversed(lists))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def above(folder: Path) -> list[Patterns]:
    """The lists of the repository that a folder is in, unless they leave out the whole folder."""
    top = next((up for up in (folder, *folder.parents) if (up / ".git").exists()), folder)
    lists, here = in_folder(top, ".git/info/exclude"), top
    for name in folder.relative_to(top).parts:
        lists += in_folder(here, ".gitignore")
        here /= name
        if git_ignores(here, lists, is_folder=True):
            return []
    return lists


def _bytewise(text: str) -> str:
    """With one character for each byte, which is how git compares."""
    return os.fsencode(text).decode("latin-1")
