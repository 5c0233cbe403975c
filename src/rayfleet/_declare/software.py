"""The Ray version, the Python and the packages that the inventory asks for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from rayfleet._declare.values import InvalidError, as_name, host_path, local_path, matching
from rayfleet._findings import Code

DEFAULT_RAY = "2.61.0"
OLDEST_RAY = Version("2.52.0")  # the first with token authentication
_ARCHIVES = (".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar")


@dataclass(frozen=True)
class HostPython:
    command: str = "python3"


@dataclass(frozen=True)
class PythonVersion:
    version: str


@dataclass(frozen=True)
class PythonArchive:
    path: Path


def parse_ray_version(value: object) -> str:
    version = matching(r"\d+\.\d+\.\d+", f'Write an exact version, such as "{DEFAULT_RAY}".')(value)
    if Version(version) < OLDEST_RAY:
        raise InvalidError("this Ray is too old", f"Use {OLDEST_RAY} or later.")
    return version


def parse_python(value: object) -> HostPython | PythonVersion | Path:
    text = as_name(value)
    if re.fullmatch(r"3\.\d+(\.\d+)?", text):
        return PythonVersion(text)
    if text.endswith(_ARCHIVES):
        return local_path(text)
    if re.fullmatch(r"python[\d.]*", text):
        return HostPython(text)
    if text.startswith("/"):
        return HostPython(host_path(text))
    raise InvalidError(
        "this is not a path, a version or an archive",
        'Write it like /usr/bin/python3.12, "3.12" or files/python.tar.gz.',
    )


def parse_package(value: object, base: Path) -> list[str | Path]:
    """One entry of `ray_pip_packages`, as normalised requirements and wheel files."""
    return list(_expand(as_name(value).strip(), base, ()))


def _expand(entry: str, base: Path, parents: tuple[Path, ...]) -> Iterator[str | Path]:
    if "://" in entry:
        hint = "Name an index in ray_pip_extra_index_urls, or list the wheel's local path."
        raise InvalidError("a URL cannot be locked", hint)
    if entry.endswith(".whl"):
        yield _wheel(base / local_path(entry))
    elif match := re.fullmatch(r"(?:-r|--requirement=?)\s*(.+)|([^-].*\.txt)", entry):
        path = (base / local_path(match[1] or match[2])).resolve()
        if path not in parents:
            for line in _lines(path):
                yield from _expand(line, path.parent, (*parents, path))
    else:
        yield _requirement(entry)


def _wheel(path: Path) -> Path:
    try:
        parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise InvalidError(str(error), "Keep the name that the wheel was built with.") from None
    if not path.is_file():
        hint = "Correct the path; a relative one starts at the inventory."
        raise InvalidError(f"{path} does not exist", hint, Code.WHEEL_MISSING)
    return path.resolve()


@cache
def _lines(path: Path) -> tuple[str, ...]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        hint = "Give the path, from the inventory, of a UTF-8 requirements file."
        raise InvalidError(f"cannot read {path}: {error}", hint) from None
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in text.replace("\\\n", " ").splitlines())
    return tuple(line.strip() for line in lines if line.strip())


@cache
def _requirement(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise InvalidError(
            f"{text!r} is not a requirement",
            "Write it like numpy==2.1.0. Options of pip, such as -e or --hash, are not supported.",
        ) from None
    requirement.name = canonicalize_name(requirement.name)
    return str(requirement)
