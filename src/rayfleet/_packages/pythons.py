"""Pythons that we put on hosts: standalone builds through uv, and the user's own archives."""

import json
import posixpath
import re
import tarfile
import tempfile
import zlib
from dataclasses import asdict
from pathlib import Path, PurePosixPath

from rayfleet import _digest
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._host.frozen import frozen
from rayfleet._packages.cache import appearing, cache_folder
from rayfleet._packages.uv import Uv, UvError

# The header is sure. Without it, the version is a string in the program or in its library.
_TELLS_VERSION = re.compile(
    r"(^|/)((?P<executable>bin/python3\.\d+)|(?P<header>patchlevel\.h)|libpython3\.\d+\.so[.\d]*)$"
)
_ELF_MACHINES = {62: "x86_64", 183: "aarch64"}
_NEUTRAL_PREFIX = b"/install"  # what standalone builds are published with


@frozen
class Build:
    name: str
    """Of the archive in a delivery, and of the folder that it is unpacked into."""
    version: str
    machine: str
    executable: str
    """Its path inside the archive."""


def standalone(version: str, machine: str) -> Build:
    return Build(f"cpython-{version}-linux-{machine}-gnu", version, machine, "python/bin/python3")


def newest_release(minor: str, machine: str, uv: Uv) -> str:
    try:
        listing = ("--only-downloads", "--all-platforms", "--all-arches", "--output-format=json")
        builds = json.loads(uv("python", "list", *listing, minor))
    except UvError as error:
        message = "uv cannot list Pythons"
        hint = 'Give ray_python an exact version, such as "3.12.8", or an archive.'
        raise RefusalError(
            Finding(Code.DOWNLOAD_FAILED, None, message, hint, evidence=error.lines)
        ) from None
    for build in builds:  # newest first
        if build["key"] == standalone(build["version"], machine).name:
            return str(build["version"])
    raise _unknown(minor, machine)


def fetch(build: Build, uv: Uv) -> Path:
    wheelhouse = uv.settings.wheelhouse
    path = (wheelhouse or cache_folder("pythons")) / f"{build.name}.tar.gz"
    if path.exists():
        return path
    if wheelhouse:
        hint = "Make the folder with `rayfleet bundle`, or give ray_python an archive."
        raise RefusalError(Finding(Code.WHEEL_MISSING, None, f"{path} does not exist", hint))
    with tempfile.TemporaryDirectory() as folder:
        installed = _install(build, Path(folder).resolve(), uv)
        with appearing(path) as partial, tarfile.open(partial, "w:gz", compresslevel=3) as archive:
            archive.add(installed, "python")
    return path


def _install(build: Build, folder: Path, uv: Uv) -> Path:
    try:
        uv("python", "install", "--no-bin", f"--install-dir={folder}", build.name)
    except UvError as error:
        if "No download found" in error.sentence:
            raise _unknown(build.version, build.machine) from None
        message, hint = f"cannot fetch {build.name}", "Check ray_python_mirror and your proxy."
        raise RefusalError(
            Finding(Code.DOWNLOAD_FAILED, None, message, hint, evidence=error.lines)
        ) from None
    installed = folder / build.name
    # uv has written this temporary folder where compilers on the hosts would look for libraries.
    for file in installed.glob("lib/python3*/_sysconfigdata*.py"):
        file.write_bytes(file.read_bytes().replace(bytes(installed), _NEUTRAL_PREFIX))
    return installed


def _unknown(version: str, machine: str) -> RefusalError:
    message = f"ray_python = {version!r}: uv knows no such Python for {machine}"
    hint = "Choose one from `uv python list --all-versions`, upgrade uv, or give an archive."
    return RefusalError(Finding(Code.PYTHON_UNUSABLE, None, message, hint))


def inspect(path: Path, host: str) -> Build:
    """What an archive holds. Reading one takes seconds, so the answer is cached."""
    try:
        name = f"archive-{_digest.of_file(path)[:16]}"
        note = cache_folder("pythons", f"{name}.json")
        if not note.exists():
            with appearing(note) as partial:
                partial.write_text(json.dumps(asdict(_read(path, name))))
        return Build(**json.loads(note.read_text()))
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        hint = "Give a tar archive of a relocatable CPython, with its bin, lib and include folders."
        message = f"ray_python = {str(path)!r}: {error}"
        raise RefusalError(Finding(Code.PYTHON_UNUSABLE, host, message, hint)) from None


def _read(path: Path, name: str) -> Build:
    executable = machine = version = None
    links: set[PurePosixPath] = set()
    with tarfile.open(path) as archive:
        for member in archive:
            _check_contained(member, links)
            if member.issym():
                links.add(PurePosixPath(member.name))
            file = archive.extractfile(member) if member.isfile() else None
            if not file or not (kind := _TELLS_VERSION.search(member.name)):
                continue
            content = file.read()
            if kind["executable"]:
                executable = str(PurePosixPath(member.name))
                machine = _ELF_MACHINES.get(int.from_bytes(content[18:20], "little"))
            if found := re.search(rb'(?<![\d.])(3\.1\d\.\d+)\+?["\0]', content):
                version = found[1].decode() if kind["header"] or not version else version
    if not executable or not machine:
        raise ValueError("it holds no bin/python3.N for x86_64 or aarch64")
    if not version:
        raise ValueError("it does not tell its version; add its patchlevel.h")
    return Build(name, version, machine, executable)


def _check_contained(member: tarfile.TarInfo, links: set[PurePosixPath]) -> None:
    """Hosts unpack it as root. `tarfile.data_filter` is not in Debian 12's Python."""
    path = PurePosixPath(member.name)
    start = path.parent if member.issym() else PurePosixPath()
    target = PurePosixPath(posixpath.normpath(start / member.linkname))
    if any(place.is_absolute() or ".." in place.parts for place in (path, target)):
        raise ValueError(f"{member.name} leads out of the archive")
    if not links.isdisjoint([path, *path.parents]):
        raise ValueError(f"{member.name} would be written through a link")
    if member.isdev():
        raise ValueError(f"{member.name} is a device")
