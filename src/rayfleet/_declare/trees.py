"""What of an app's source folder goes to the hosts."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rayfleet import _digest
from rayfleet._declare.values import InvalidError
from rayfleet._declare.wanted import FROM_INVENTORY
from rayfleet._findings import Code
from rayfleet._report import format_size

if TYPE_CHECKING:
    from pathspec import PathSpec

MOST_BYTES = 100 << 20
MOST_FILES = 20_000
_NEVER = (".git", "__pycache__")
_SMALLER = "List what the hosts do not need in .gitignore. Models can go in ray_shared_paths."
Rules = Sequence[tuple[Path, "PathSpec[Any]"]]


def listing(folder: Path) -> list[Path]:
    """Its files and links."""
    if not folder.is_dir():
        raise InvalidError(f"{folder} is not a folder", FROM_INVENTORY)
    paths, size = list[Path](), 0
    for path in _walk(folder, _rules_above(folder)):
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder):
            cause = f"the link {path} leads out of the folder, to {path.readlink()}"
            raise InvalidError(cause, "Put a copy in its place, or list it in .gitignore.")
        paths.append(path)
        size += path.lstat().st_size
        if size > MOST_BYTES or len(paths) > MOST_FILES:
            limit = format_size(MOST_BYTES) if size > MOST_BYTES else f"{MOST_FILES} files"
            largest = max(paths, key=lambda path: path.lstat().st_size)
            cause = f"{folder} holds more than {limit}; the largest so far is {largest}"
            raise InvalidError(cause, _SMALLER, Code.LIMIT_EXCEEDED)
    if not paths:
        raise InvalidError(f"{folder} has no file that .gitignore leaves in", FROM_INVENTORY)
    return paths


def link_target(link: Path) -> str:
    """Relative, so that it holds in a copy."""
    return os.path.relpath(os.path.realpath(link), link.parent)


def is_program(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)


def content_name(folder: Path) -> str:
    def content(path: Path) -> object:
        return link_target(path) if path.is_symlink() else (_digest.of_file(path), is_program(path))

    try:
        return _digest.short([(p.relative_to(folder), content(p)) for p in listing(folder)])
    except OSError as error:
        cause = f"cannot read {error.filename}: {error.strerror}"
        raise InvalidError(cause, "Make it readable, or list it in .gitignore.") from None


def rules_of(folder: Path, lines: Sequence[str]) -> Rules:
    from pathspec import GitIgnoreSpec  # slow to import

    return [(folder, GitIgnoreSpec.from_lines(lines))]


def rules_in(folder: Path) -> Rules:
    if not (file := folder / ".gitignore").is_file():
        return []
    return rules_of(folder, file.read_text("utf-8-sig", "surrogateescape").splitlines())


def is_ignored(path: Path, rules: Rules) -> bool:
    """As in git, the nearest file that has a say decides."""
    end = "/" if path.is_dir() and not path.is_symlink() else ""
    says = (spec.check_file(f"{path.relative_to(at)}{end}").include for at, spec in reversed(rules))
    return next((said for said in says if said is not None), False)


def _rules_above(folder: Path) -> Rules:
    """Those of the repository that it is in, unless they would leave it out altogether."""
    top = next((up for up in (folder, *folder.parents) if (up / ".git").exists()), folder)
    ups = [up for up in reversed(folder.parents) if up.is_relative_to(top)]
    rules = [rule for up in ups for rule in rules_in(up)]
    return [] if is_ignored(folder, rules) else rules


def _walk(folder: Path, rules: Rules) -> Iterator[Path]:
    rules = [*rules, *rules_in(folder)]
    for path in sorted(folder.iterdir()):
        if path.name in _NEVER or is_ignored(path, rules):
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir():
            yield from _walk(path, rules)
