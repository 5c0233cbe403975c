"""The Ray version and the Python that the inventory asks for."""

import re
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from rayfleet._declare.values import InvalidError, as_name, as_text, host_path, local_path
from rayfleet._host.frozen import frozen

DEFAULT_RAY = "2.61.0"
OLDEST_RAY = Version("2.54.0")  # the first whose agent asks for the token
OLDEST_SERVE = Version("2.58.0")  # the first whose replicas do
FIRST_WITH_RESIZING = Version("2.56.0")
FIRST_WITH_DISK_STORAGE = Version("2.57.0")
FIRST_WITH_SURGE = Version("2.61.0")  # and with a working_dir that is on the nodes
FIRST_WITH_FAILOVER = Version("2.61.0")
_WITH_DASHBOARD = (
    *("default", "serve", "serve-grpc", "serve-async-inference", "llm"),
    *("air", "all", "all-cpp"),
)
_WITH_SERVE = _WITH_DASHBOARD[1:]
EXTRAS = (
    *_WITH_DASHBOARD,
    *("data", "train", "tune", "rllib", "client", "observability", "cgraph", "adag", "cpp"),
)
_ARCHIVES = (".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar")


@frozen
class HostPython:
    command: str = "python3"


@frozen
class PythonVersion:
    version: str


@frozen
class PythonArchive:
    path: Path


def parse_ray_version(value: object) -> str:
    version = as_text(value)
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){2}", version):
        # INI and JSON may have made 2.6 of 2.60, so only two digits are taken at their word.
        near = re.search(r"(?<![0-9.])2\.([0-9]{2})(\.[0-9]{1,2})?(?![0-9])", version)
        meant = f"2.{near[1]}{near[2] or '.0'}" if near else DEFAULT_RAY
        meant = meant if Version(meant) >= OLDEST_RAY else DEFAULT_RAY
        hint = f"Write all three numbers and nothing else, as in {meant}."
        raise InvalidError("this is not an exact version", hint)
    return version


def unknown_extras(extras: Iterable[str]) -> list[str]:
    return [extra for extra in extras if canonicalize_name(extra) not in EXTRAS]


def brings_dashboard(extras: Iterable[str]) -> bool:
    return any(canonicalize_name(extra) in _WITH_DASHBOARD for extra in extras)


def brings_serve(extras: Iterable[str]) -> bool:
    return any(canonicalize_name(extra) in _WITH_SERVE for extra in extras)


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
