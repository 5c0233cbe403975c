"""Programs from conda-forge, each repacked as one archive that needs only glibc."""

import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rayfleet._declare.spec import Settings
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._host.frozen import frozen
from rayfleet._packages.cache import appearing, cache_folder
from rayfleet._packages.platform import OLDEST_GLIBC
from rayfleet._packages.urls import public

# OpenSSL reads its settings and modules from the prefix that it was installed for.
_NOWHERE = "/nonexistent"
_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


@frozen
class Program:
    name: str
    package: str
    files: Sequence[str]
    """All that it needs, of its package and of those that it depends on."""
    purpose: str
    """Completes "which ...", in a message."""


def archive(program: Program, version: str, machine: str, settings: Settings) -> Path:
    stem = program.name.lower()
    name = f"{stem}-{version}-{machine}.tar.gz"
    if not settings.wheelhouse:
        path, channel = cache_folder(f"{stem}-builds", name), settings.conda_channel
        return path if path.exists() else _fetch(program, version, machine, channel, path)
    if not (path := settings.wheelhouse / name).is_file():
        message = f"{settings.wheelhouse} lacks {name}, which {program.purpose}"
        hint = "Make a bundle with `rayfleet bundle`, and use that or copy this file from it."
        raise RefusalError(Finding(Code.WHEEL_MISSING, None, message, hint))
    return path


def _fetch(program: Program, version: str, machine: str, channel: str, path: Path) -> Path:
    import asyncio  # slow to import, and every run imports this module

    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, "prefix")
        try:
            asyncio.run(
                _install(f"{program.package} =={version}", _SUBDIRS[machine], channel, prefix)
            )
        except Exception as error:  # rattler's own have no other base in common
            what = f"{program.name} {version} for {machine}"
            message = public(f"cannot get {what} from {channel}: {error}")
            hint = "Check your proxy, or name a mirror of conda-forge in ray_conda_channel."
            raise RefusalError(Finding(Code.DOWNLOAD_FAILED, None, message.strip(), hint)) from None
        with (
            appearing(path) as partial,
            tarfile.open(partial, "w:gz", compresslevel=3, dereference=True) as packed,
        ):
            for name in program.files:
                packed.add(prefix / name, name)
    return path


async def _install(requirement: str, subdir: str, channel: str, prefix: Path) -> None:
    import rattler  # large, and most clusters need no such program

    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(number), rattler.BuildString("0")
        )
        for name, number in (("__glibc", f"2.{OLDEST_GLIBC}"), ("__unix", "0"))
    ]
    cache = prefix.with_name("cache")
    records = await rattler.solve(
        [channel],
        [requirement],
        rattler.Gateway(cache_dir=cache),
        platforms=[subdir, "noarch"],  # type: ignore[list-item]
        virtual_packages=system,
    )
    await rattler.install(
        records, prefix, cache_dir=cache, show_progress=False, alternative_target_prefix=_NOWHERE
    )
