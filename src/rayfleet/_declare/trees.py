"""What of an app's source folder goes to the hosts, and what stays behind."""

import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from rayfleet import _digest
from rayfleet._declare import ignores
from rayfleet._declare.ignores import Patterns
from rayfleet._declare.values import InvalidError
from rayfleet._declare.wanted import FROM_INVENTORY
from rayfleet._findings import Code
from rayfleet._host.frozen import frozen
from rayfleet._report import format_size

MOST_BYTES = 100 << 20
MOST_FILES = 20_000
MOST_COUNTED = 50_000
"""Of the files and folders that stay behind, no more are looked at."""
_NEVER = (".git", "__pycache__")
_RAYS_EXCLUDES = (".venv", "venv")
_SMALLER = "List what the hosts do not need in .rayignore. Models belong in ray_files."


@frozen
class LeftBehind:
    """The files of a source folder that the hosts do not get, other than git's and bytecode."""

    files: int
    size: int
    largest: tuple[tuple[str, int], ...]
    """Up to three files or folders, each with its size."""
    is_complete: bool
    """False if there were too many to count, so that each figure is a lower bound."""

    def __str__(self) -> str:
        """As in `2 files (3GiB) stay behind; the largest: data/ (3GiB), .env (20B)`."""
        bound = "" if self.is_complete else "at least "
        files, stay = ("file", "stays") if self.files == 1 else ("files", "stay")
        amount = f"{bound}{self.files:,} {files} ({format_size(self.size)})"
        largest = ", ".join(f"{name} ({format_size(size)})" for name, size in self.largest)
        return f"{amount} {stay} behind; the largest: {largest}"


def listing(folder: Path, excludes: Sequence[str] = ()) -> list[Path]:
    """The files and links that go to the hosts. `excludes` are those of Ray's runtime_env."""
    if not folder.is_dir():
        raise InvalidError(f"{folder} is not a folder", FROM_INVENTORY)
    paths, size = list[Path](), 0
    for path, goes in _survey(folder, excludes):
        if not goes:
            continue
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder):
            cause = f"the link {path} leads out of the folder, to {path.readlink()}"
            raise InvalidError(cause, "Put a copy in its place, or list it in .rayignore.")
        paths.append(path)
        size += path.lstat().st_size
        if size > MOST_BYTES or len(paths) > MOST_FILES:
            limit = format_size(MOST_BYTES) if size > MOST_BYTES else f"{MOST_FILES} files"
            largest = max(paths, key=lambda path: path.lstat().st_size)
            cause = f"{folder} holds more than {limit}; the largest so far is {largest}"
            raise InvalidError(cause, _SMALLER, Code.LIMIT_EXCEEDED)
    if not paths:
        raise InvalidError(f"{folder} has no file that is not ignored", FROM_INVENTORY)
    return paths


def link_target(link: Path) -> str:
    """Relative, so that it holds in a copy."""
    return os.path.relpath(os.path.realpath(link), link.parent)


def is_program(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)


def content_name(folder: Path, excludes: Sequence[str] = ()) -> str:
    def content(path: Path) -> object:
        return link_target(path) if path.is_symlink() else (_digest.of_file(path), is_program(path))

    try:
        paths = listing(folder, excludes)
        return _digest.short([(path.relative_to(folder), content(path)) for path in paths])
    except OSError as error:
        cause = f"cannot read {error.filename}: {error.strerror}"
        raise InvalidError(cause, "Make it readable, or list it in .rayignore.") from None


def left_behind(folder: Path, excludes: Sequence[str] = ()) -> LeftBehind | None:
    """What `listing` leaves out, or None if that is nothing."""
    ignored = [path for path, goes in _survey(folder, excludes) if not goes]
    entries = _breadth_first(ignored)
    sizes, files = Counter[Path](), 0
    for top, size in islice(entries, MOST_COUNTED):
        if size is not None:
            sizes[top] += size
            files += 1
    is_complete = next(entries, None) is None
    largest = tuple((_shown(top, folder), size) for top, size in sizes.most_common(3))
    return LeftBehind(files, sizes.total(), largest, is_complete) if files else None


def _breadth_first(tops: Sequence[Path]) -> Iterator[tuple[Path, int | None]]:
    """For all that is at or under each of these: which one, and the size unless it is a folder.

    In this order a model file is seen even if a huge folder beside it is not counted to its end.
    """
    waiting = deque[tuple[Path, Path]]()

    def measure(top: Path, path: Path) -> tuple[Path, int | None]:
        if _is_folder(path):
            waiting.append((top, path))
            return top, None
        return top, path.lstat().st_size

    for top in tops:
        with suppress(OSError):  # what stays behind need not be readable
            yield measure(top, top)
    while waiting:
        top, folder = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            yield from (measure(top, Path(entry)) for entry in entries)


def _shown(path: Path, folder: Path) -> str:
    name = f"{path.relative_to(folder)}{'/' if _is_folder(path) else ''}"
    return name if name.isprintable() else repr(name)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _survey(folder: Path, excludes: Sequence[str]) -> Iterator[tuple[Path, bool]]:
    """Each file and link with whether it goes to the hosts, and each folder that does not."""
    excluded = Patterns.of(folder, [*_RAYS_EXCLUDES, *excludes], "runtime_env: excludes")
    return _walk(folder, ignores.above(folder), [excluded])


def _walk(
    folder: Path, gits: Sequence[Patterns], rays: Sequence[Patterns]
) -> Iterator[tuple[Path, bool]]:
    gits = [*gits, *ignores.in_folder(folder, ".gitignore")]
    rays = [*rays, *ignores.in_folder(folder, ".rayignore")]
    for path in sorted(folder.iterdir()):
        if path.name in _NEVER:
            continue
        is_folder = _is_folder(path)
        if (
            ignores.git_ignores(path, gits, is_folder=is_folder)
            or any(patterns.ray_ignores(path, is_folder=is_folder) for patterns in rays)
            or (is_folder and (path / "pyvenv.cfg").exists())
        ):
            yield path, False
        elif is_folder:
            yield from _walk(path, gits, rays)
        elif path.is_symlink() or path.is_file():
            yield path, True
