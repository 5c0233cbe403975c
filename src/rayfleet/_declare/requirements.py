"""Entries of `ray_pip_packages`, and the lines of the requirements files among them."""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from optparse import SUPPRESS_USAGE
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from rayfleet import _digest
from rayfleet._declare import projects, stale_locks, workspaces
from rayfleet._declare.pyproject import Choice, Pyproject
from rayfleet._declare.values import InvalidError, local_path
from rayfleet._declare.wanted import (
    FROM_INVENTORY,
    Constraint,
    Fault,
    Index,
    Local,
    Named,
    OwnWheel,
    Wanted,
)
from rayfleet._findings import Code
from rayfleet._host.frozen import frozen

MAX_FILE_BYTES = 20 << 20
LONGEST_ENTRY = 20_000
Items = Iterator[Wanted | Fault]

_WITH_PATH = re.compile(r"(-[rce]|--(?:requirement|constraint|editable)\b)[\s=]*(.+)")
_PATH = re.compile(
    r"(?P<path>.+?)(\[(?P<extras>[\w\s,.-]*)\])?((?<!\s)\s*;\s*(?P<marker>.*))?", re.DOTALL
)
# What is taken for a file even if there is none. ruamel.yaml and flufl.lock are packages.
_FILE = re.compile(
    r"(?i)[.~].*|.*/.*|(?-i:Pipfile)|(pyproject|pylock.*)\.toml|environment\.ya?ml|req.*\.pip"
    r"|(?!flufl\.lock$).*\.(txt|in|lock|whl|tgz|tar\.\w+)"
)
_ARCHIVE = re.compile(r".*\.(whl|zip|tgz|tar\.\w+)")
_OTHER_TOOLS = re.compile(r"(?i)(poetry|pdm|pixi|Pipfile)\.lock|Pipfile|setup\.(py|cfg)|.*\.ya?ml")
_PYPI = re.compile(r"https://pypi\.(python\.)?org/simple/?")
# Wheels are preferred, and hashes and certificates are checked, whatever these say.
_WITHOUT_EFFECT = {"prefer_binary", "only_binary", "require_hashes", "trusted_hosts"}


@frozen
class Place:
    """Where a line was written."""

    origin: str
    folder: Path
    parents: tuple[Path, ...] = ()
    """The files that led here."""

    def inside(self, file: Path, line: int | None = None) -> "Place":
        return Place(f"{file}:{line}" if line else str(file), file.parent, (*self.parents, file))


def read_line(text: str, place: Place) -> Items:
    try:
        yield from _expand(text, place)
    except InvalidError as error:
        yield Fault(place.origin, error)
    except OSError as error:
        cause = f"cannot read {error.filename}: {error.strerror}"
        yield Fault(place.origin, InvalidError(cause, FROM_INVENTORY))


def _pip() -> Any:
    import pip_requirements_parser  # type: ignore[import-untyped]  # slow to import

    return pip_requirements_parser


def _expand(text: str, place: Place) -> Items:
    if found := _WITH_PATH.fullmatch(text):
        option, target = found[1].lstrip("-")[0], found[2].strip("'\"")
        if option == "e":
            return _package(target if "/" in target else f"./{target}", frozenset(), place)
        items = _file(place.folder / local_path(target), place)
        return items if option == "r" else _as_constraints(items)
    if text.startswith("-"):
        return _indexes(text, place)
    package, *rest = re.split(r"(?<!\s)\s+(?=--hash\b)", text, maxsplit=1)
    return _package(package, _hashes(package, rest[0]) if rest else frozenset(), place)


def _as_constraints(items: Items) -> Items:
    for item in items:
        yield Constraint(item.name, item.text, item.origin) if isinstance(item, Named) else item


def _options(text: str) -> dict[str, Any]:
    parser = _pip().build_parser()
    parser.set_usage(SUPPRESS_USAGE)
    try:
        options, stray = parser.parse_args(shlex.split(text))
    except (ValueError, _pip().OptionParsingError):
        options, stray = None, [text]
    if stray:
        raise InvalidError(f"{stray[0]!r} is not an option of pip", "Correct it, or take it out.")
    return {name: value for name, value in vars(options).items() if value}


def _hashes(package: str, text: str) -> frozenset[str]:
    given = (value.lower().partition(":") for value in _options(text).get("hashes", ()))
    if hashes := frozenset(digest for kind, _, digest in given if kind == "sha256" and digest):
        return hashes
    raise InvalidError(f"{package} has no SHA-256 hash", "Write it like --hash=sha256:HEX.")


def _indexes(text: str, place: Place) -> Items:
    """A file's own index is one more: it may be a vendor's, with no Ray on it."""
    options = _options(text)
    for name in ("extra_index_urls", "index_url", "find_links"):
        given = options.pop(name, ())
        for address in map(os.path.expandvars, [given] if isinstance(given, str) else given):
            if variable := re.search(r"\$\{(\w+)\}", address):
                raise InvalidError(f"{variable[1]} is not set", "Export it on the controller.")
            url = address if "://" in address else (place.folder / address).resolve().as_uri()
            if not _PYPI.fullmatch(url):
                yield Index(url, is_flat=name == "find_links")
    if options.keys() - _WITHOUT_EFFECT:
        hint = (
            "Take it out. Ask for a pre-release by its version; for no index, set ray_wheelhouse."
        )
        raise InvalidError(f"{text} is not supported", hint)


def _package(text: str, hashes: frozenset[str], place: Place) -> Items:
    if len(text) > LONGEST_ENTRY:
        cause = f"it is longer than the limit of {LONGEST_ENTRY} characters"
        raise InvalidError(cause, "Give each package its own line.", Code.LIMIT_EXCEEDED)
    if re.match(r"[\w+]+://", text):
        return _address(text, hashes, place)
    if "." in text and os.path.isfile(place.folder / text):  # noqa: PTH113 - takes any text
        return _local(Path(text), (), None, hashes, place)
    parts = _PATH.fullmatch(text)
    if parts and _FILE.fullmatch(parts["path"]) and not re.match(r"[^/]*[@=<>]", parts["path"]):
        extras = re.findall(r"[\w.-]+", parts["extras"] or "")
        return _local(local_path(parts["path"]), extras, parts["marker"], hashes, place)
    return _requirement(text, hashes, place)


def _address(text: str, hashes: frozenset[str], place: Place) -> Items:
    """A URL with no `name @` before it."""
    if text.startswith("file:"):
        return _package(unquote(text.removeprefix("file://")), hashes, place)
    if named := re.search(r"[#&]egg=([\w.-]+(?:\[.*\])?)|/(\w+)-[^/]+\.whl\b", text):
        return _requirement(f"{named[1] or named[2]} @ {text}", hashes, place)
    raise InvalidError(f"{text} does not name its package", "Write it like NAME @ URL.")


def _requirement(text: str, hashes: frozenset[str], place: Place) -> Items:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        hint = "Write it like numpy==2.1.0, NAME @ git+https://HOST/PATH@TAG or ./FOLDER."
        raise InvalidError(f"{text!r} is not a requirement", hint) from None
    name = requirement.name = canonicalize_name(requirement.name)
    url = requirement.url = requirement.url and os.path.expandvars(requirement.url)
    if url and (url.startswith("file:") or ":" not in url):
        path = place.folder / local_path(unquote(urlsplit(url).path))
        if not path.exists():
            hint = "Give a version in its place. In conda, `pip list --format=freeze` writes those."
            raise InvalidError(f"{name} comes from {path}, which is not on this machine", hint)
        marker = str(requirement.marker) if requirement.marker else None
        return _local(path, requirement.extras, marker, hashes, place)
    if url and not re.match(r"(https?|git\+(https?|ssh|file))://", url):
        hint = "Start its URL with https://, git+https:// or git+ssh://."
        raise InvalidError(f"{name} cannot be fetched from such a URL", hint)
    return iter([Named(name, str(requirement), place.origin, url, hashes)])


def _local(
    written: Path, given: Iterable[str], marker: str | None, hashes: frozenset[str], place: Place
) -> Items:
    path, extras = place.folder / written, tuple(sorted(given))
    try:
        marker = str(Marker(marker)) if marker else None
    except InvalidMarker:
        hint = "Write it like sys_platform == 'linux'."
        raise InvalidError(f"{marker!r} is not a marker", hint) from None
    if path.is_dir():
        yield from _folder(path.resolve(), extras, marker, place)
    elif _ARCHIVE.fullmatch(path.name):
        for file in _matches(written, place.folder):
            if hashes and _digest.of_file(file) not in hashes:
                hint = "Restore the file, or correct the hash."
                raise InvalidError(f"{file} does not have the hash that is listed", hint)
            name = projects.archive_name(file)
            if name and file.suffix == ".whl" and not extras and not marker:
                yield OwnWheel(name, file.resolve(), place.origin)
            else:
                yield Local(name, file.resolve(), extras, marker)
    else:
        yield from _file(path, place, extras)


def _matches(pattern: Path, folder: Path) -> list[Path]:
    if (folder / pattern).is_file():
        return [folder / pattern]
    if pattern.parts.count("**") > 2:  # each searches again all that the one before has found
        raise InvalidError(
            f"{pattern} has ** more than twice", "Take some out.", Code.LIMIT_EXCEEDED
        )
    names = glob.glob(str(pattern), root_dir=folder, recursive=True)  # noqa: PTH207
    if not names:
        cause = "matches no file" if glob.has_magic(str(pattern)) else "does not exist"
        raise InvalidError(f"{folder / pattern} {cause}", FROM_INVENTORY, Code.WHEEL_MISSING)
    files: dict[object, Path] = {}
    for file in (folder / name for name in sorted(names)):
        if (twin := files.setdefault(projects.archive_name(file) or file, file)) != file:
            hint = "Remove the older, or give each group of hosts a pattern for its own build."
            raise InvalidError(f"{pattern} matches both {twin.name} and {file.name}", hint)
    return list(files.values())


def _file(written: Path, place: Place, extras: tuple[str, ...] = ()) -> Items:
    if (path := written.resolve()) in place.parents:
        return
    if _OTHER_TOOLS.fullmatch(written.name):
        hint = projects.how_to_export(written)
        raise InvalidError(f"{path} is not a kind of file that uv reads", hint)
    if path.stat().st_size > MAX_FILE_BYTES:
        cause = f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"
        raise InvalidError(cause, "List a requirements file or a lock.", Code.LIMIT_EXCEEDED)
    if written.name in ("pyproject.toml", "uv.lock"):
        yield from _project_file(path.parent / written.name, extras, place)
    elif written.suffix == ".toml":
        yield from _pylock(path, extras, place.inside(path))
    else:
        for number, line in _lines(path.read_bytes(), path):
            yield from read_line(line, place.inside(path, number))


def _folder(path: Path, names: tuple[str, ...], marker: str | None, place: Place) -> Items:
    project, choice = projects.read(path, names)
    yield from projects.package(project, choice, marker)
    if place.parents:  # a requirements file or a lock has its own say in the versions
        return
    members = workspaces.members(project)
    if not project.is_package and not members:
        projects.refuse_empty(project, choice)
    locked = _locked(project, choice, members, place, "--no-emit-project")
    if marker:  # hosts that it does not hold for get none of these
        locked = _as_constraints(item for item in locked if isinstance(item, Named | Fault))
    yield from locked


def _project_file(file: Path, names: tuple[str, ...], place: Place) -> Items:
    """Of pyproject.toml and uv.lock, only the lock brings the project's own package."""
    project, choice = projects.read(file.parent, names)
    members = workspaces.members(project)
    is_lock = file.name == "uv.lock"
    if not members and not (is_lock and project.name and project.is_package):
        projects.refuse_empty(project, choice)
    yield from projects.dependencies(project, choice)
    options = () if is_lock else ("--no-emit-project",)
    yield from _locked(project, choice, members, place, *options)


def _locked(
    project: Pyproject, choice: Choice, members: list[Pyproject], place: Place, *options: str
) -> Items:
    """What is in a project's uv.lock if it has one, and the members that it stands for."""
    if lock := workspaces.lock_of(project):
        if members:
            options = (*options, "--all-packages")
        stale_locks.refuse_stale(lock, [project, *members], choice.groups)
        for _, line in _lines(workspaces.export(project, lock, choice, *options), lock):
            yield from read_line(line, place.inside(lock))
    for member in members:
        yield from projects.package(member, Choice(), None)


def _lines(data: bytes, path: Path) -> list[tuple[int, str]]:
    try:
        lines = _pip().preprocess(_pip().auto_decode(data))
    except (UnicodeError, LookupError) as error:
        raise InvalidError(f"cannot read {path}: {error}", "Save it as UTF-8.") from None
    return [line for line in lines if isinstance(line, _pip().TextLine)]


def _pylock(path: Path, extras: tuple[str, ...], place: Place) -> Items:
    from rayfleet._declare import pylock  # slow to import

    lock, choice = pylock.load(path, extras)
    yield from projects.python_range(lock.requires_python, path)
    for line, files in pylock.lines(lock, path.parent, choice):
        for item in read_line(line, place):
            yield replace(item, files=files) if isinstance(item, Named) else item
