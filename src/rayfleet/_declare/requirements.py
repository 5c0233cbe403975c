"""Entries of `ray_pip_packages`, and the lines of the requirements files among them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from rayfleet._declare.values import InvalidError, local_path
from rayfleet._declare.wanted import Fault, Named, OwnWheel, Wanted
from rayfleet._findings import Code

_INCLUDE = re.compile(r"(?:-r|--requirement=?)\s*(.+)")
# flufl.lock is a package.
_FILE = re.compile(r"(?i)(?!-|flufl\.lock$).*\.(txt|in|lock|pip)")


@dataclass(frozen=True)
class Place:
    """Where a line was written."""

    origin: str
    folder: Path
    parents: tuple[Path, ...] = ()
    """The requirements files that led here."""


def read_line(text: str, place: Place) -> Iterator[Wanted | Fault]:
    try:
        yield from _expand(text, place)
    except InvalidError as error:
        yield Fault(place.origin, error)


def _expand(text: str, place: Place) -> Iterator[Wanted | Fault]:
    if "://" in text:
        hint = "Name an index in ray_pip_extra_index_urls, or list the wheel's local path."
        raise InvalidError(f"{text}: a URL cannot be locked", hint)
    if text.endswith(".whl"):
        yield _wheel(place.folder / local_path(text), place)
    elif included := _INCLUDE.fullmatch(text):
        yield from _file(place.folder / local_path(included[1]), place)
    elif _FILE.fullmatch(text):
        yield from _file(place.folder / local_path(text), place)
    else:
        yield _requirement(text, place)


def _wheel(path: Path, place: Place) -> OwnWheel:
    try:
        name = parse_wheel_filename(path.name)[0]
    except InvalidWheelFilename as error:
        raise InvalidError(str(error), "Keep the name that the wheel was built with.") from None
    if not path.is_file():
        hint = "Correct the path; a relative one starts at the inventory."
        raise InvalidError(f"{path} does not exist", hint, Code.WHEEL_MISSING)
    return OwnWheel(name, path.resolve(), place.origin)


def _file(path: Path, place: Place) -> Iterator[Wanted | Fault]:
    import pip_requirements_parser as pip  # type: ignore[import-untyped]  # slow to import

    if (path := path.resolve()) in place.parents:
        return
    try:
        lines = list(pip.preprocess(pip.auto_decode(path.read_bytes())))
    except (OSError, UnicodeError, LookupError) as error:
        hint = "Give the path, from the inventory, of a requirements file in UTF-8 or UTF-16."
        cause = error.strerror if isinstance(error, OSError) else error
        raise InvalidError(f"cannot read {path}: {cause}", hint) from None
    for line in lines:
        if isinstance(line, pip.TextLine):
            origin = f"{path}:{line.line_number}"
            yield from read_line(line.line, Place(origin, path.parent, (*place.parents, path)))


def _requirement(text: str, place: Place) -> Named:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        hint = "Write it like numpy==2.1.0."
        raise InvalidError(f"{text!r} is not a requirement", hint) from None
    requirement.name = canonicalize_name(requirement.name)
    return Named(requirement.name, str(requirement), place.origin)
