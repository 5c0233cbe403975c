"""The Ray version and the Python that the inventory asks for."""

import re
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from rayfleet._declare.values import InvalidError, as_name, host_path, local_path, matching

DEFAULT_RAY = "2.61.0"
OLDEST_RAY = Version("2.52.0")  # the first with token authentication
FIRST_WITH_RESIZING = Version("2.56.0")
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
