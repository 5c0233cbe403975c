"""The actions that build an environment from the controller's wheels, mend it, and add Valkey."""

from __future__ import annotations

import os
import shutil
import tarfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import bytecode, environments, files, host, layout, offers
from .environments import HOOK, Manifest, site_packages
from .ledger import Ledger

_SECONDS = 3600
Delivery = Mapping[str, Any]


def build(
    ledger: Ledger,
    name: str,
    python: str,
    manifest: Mapping[str, Any],
    found: Sequence[str] | None,
    keep: Sequence[str],
    delivery: Delivery | None,
) -> None:
    """At its final path, since a moved environment would run jobs on the old one."""
    env, wanted = Path(layout.ENVS, name), Manifest(**manifest)
    is_whole = Manifest.of(env).contents == wanted.contents and environments.packages(env)
    if is_whole and environments.packages(env) != found:
        return  # another run built it while this one waited for the lock
    _prune(ledger, {name, *keep}, wanted)
    ledger.claim(env)
    with _workbench(ledger, delivery) as bench:
        if not is_whole:
            host.remove(env)
            _uv(wanted, bench, "venv", "--no-project", f"--python={python}", env)
        wanted.save(env)
        _fill(env, wanted, bench)


def add(
    ledger: Ledger,
    name: str,
    wheels: Sequence[str],
    manifest: Mapping[str, Any],
    delivery: Delivery | None,
) -> None:
    """To an environment that is in use. Each package is unpacked aside and appears in one step."""
    env, wanted = Path(layout.ENVS, name), Manifest(**manifest)
    with _workbench(ledger, delivery) as bench:
        aside = bench / "prefix"
        if wheels:
            _install(env, wanted, bench, wheels, f"--prefix={aside}", "--reinstall")
            (aside / ".lock").unlink(missing_ok=True)
            host.run("sync", "--file-system", aside, timeout=_SECONDS)
            _move_in(aside, env)
        site = site_packages(env)
        bytecode.write(env / "bin/python", site, but=wanted.uncompiled, seconds=_SECONDS)
    wanted.save(env)


def install_valkey(ledger: Ledger, version: str, delivery: Delivery) -> None:
    target, (checksum,) = Path(layout.valkey(version)), delivery["checksums"].values()
    if host.checksum(delivery["path"]) != checksum:
        raise host.HostError("Valkey was damaged on its way; run the playbook again")
    ledger.claim(target)
    with _workbench(ledger, None) as bench:
        unpacked = _unpack_archive(Path(delivery["path"]), bench / "valkey")
        host.run(unpacked / "bin/valkey-server", "--version")
        host.run("sync", "--file-system", unpacked, timeout=_SECONDS)
        host.remove(target)
        unpacked.rename(target)


def _move_in(source: Path, target: Path) -> None:
    # A package counts as installed once its dist-info is there, so those go last.
    for path in sorted(source.iterdir(), key=lambda path: (path.suffix == ".dist-info", path)):
        if path.is_dir() and (target / path.name).is_dir():
            _move_in(path, target / path.name)
        else:
            path.replace(target / path.name)


def mend(ledger: Ledger, name: str) -> str | None:
    """If files of the environment are missing or changed, install it again and say so."""
    env = Path(layout.ENVS, name)
    damaged = next(environments.damaged_files(env), None)
    if damaged is None:
        return None
    manifest = Manifest.of(env)
    try:
        with _workbench(ledger, None) as bench:
            _fill(env, manifest, bench, "--reinstall")
    except (host.HostError, OSError, zipfile.BadZipFile) as error:
        ledger.remove(
            [*(Path(layout.WHEELS, n) for n in manifest.wheels), site_packages(env) / HOOK]
        )
        cause = f"{damaged} is missing or changed, and the wheels here could not replace it"
        raise host.HostError(f"{cause} ({error}); the next run sends them again") from None
    return f"{damaged} was missing or changed, so the environment was built again"


def _fill(env: Path, manifest: Manifest, bench: Path, *options: str) -> None:
    site = site_packages(env)
    (site / HOOK).unlink(missing_ok=True)
    _install(env, manifest, bench, manifest.wheels, "--exact", *options)
    bytecode.write(env / "bin/python", site, but=manifest.uncompiled, seconds=_SECONDS)
    try:
        host.run(env / "bin/python", "-I", "-c", "import ssl, zlib", user="ray", cwd="/")
    except host.HostError as error:
        python = (env / "bin/python").resolve()
        raise host.HostError(
            f"the user ray cannot run {python}; set ray_python to another ({error})"
        ) from None
    host.run("sync", "--file-system", env, timeout=_SECONDS)
    host.write(site / HOOK, environments.HOOK_LINE, 0o644)


def _install(
    env: Path, manifest: Manifest, bench: Path, wheels: Sequence[str], *options: str
) -> None:
    install = ("pip", "install", f"--python={env}/bin/python", "--no-index", "--no-deps")
    _uv(manifest, bench, *install, *options, *(Path(layout.WHEELS, name) for name in wheels))
    (env / ".lock").unlink(missing_ok=True)  # uv leaves it writable by anyone


def _uv(manifest: Manifest, bench: Path, *arguments: object) -> None:
    uv = bench / "uv"
    if not uv.exists():
        wheel = next(name for name in manifest.wheels if name.startswith("uv-"))
        with zipfile.ZipFile(Path(layout.WHEELS, wheel)) as archive:
            member = next(name for name in archive.namelist() if name.endswith("/scripts/uv"))
            Path(archive.extract(member, bench)).rename(uv)
        uv.chmod(0o700)
    settings = ("--no-config", "--offline", f"--cache-dir={bench}/cache")
    host.run(uv, *settings, *arguments, env={"PATH": os.defpath}, timeout=_SECONDS)


@contextmanager
def _workbench(ledger: Ledger, delivery: Delivery | None) -> Iterator[Path]:
    """An empty folder beside the environments, with what was delivered put in its place."""
    bench = Path(layout.WORKBENCH)
    ledger.remove(ledger.within(str(bench.parent)))
    ledger.claim(bench)
    bench.mkdir(mode=0o700)
    try:
        if delivery and "url" in delivery:
            _unpack_passed_on(ledger, delivery, bench)
        elif delivery:
            _unpack(ledger, delivery, bench)
        yield bench
    finally:
        host.remove(bench)


def _unpack_passed_on(ledger: Ledger, delivery: Delivery, bench: Path) -> None:
    fetched = offers.fetch(delivery["url"], bench / ".fetched")
    try:
        _unpack(ledger, {**delivery, "path": fetched}, bench)
    except (host.HostError, tarfile.TarError, KeyError) as error:
        raise offers.NotPassedOnError(f"what it fetched is not whole: {error}") from None
    fetched.unlink()


def _unpack(ledger: Ledger, delivery: Delivery, bench: Path) -> None:
    checksums = delivery["checksums"]
    places = {
        n: Path(layout.WHEELS if n.endswith(".whl") else layout.PYTHONS, n) for n in checksums
    }
    ledger.claim(*places.values())
    with tarfile.open(delivery["path"]) as archive:
        for name, place in places.items():
            with (bench / name).open("wb") as target:
                if source := archive.extractfile(name):
                    shutil.copyfileobj(source, target, 1 << 20)
            if host.checksum(bench / name) != checksums[name]:
                raise host.HostError(f"{name} was damaged on its way; run the playbook again")
            if name.endswith(".whl"):
                (bench / name).replace(place)
            elif not place.exists():
                _unpack_archive(bench / name, bench / "python").rename(place)


def _unpack_archive(source: Path, target: Path) -> Path:
    with tarfile.open(source) as archive:
        # The controller has checked the archive's paths and links.
        archive.extraction_filter = lambda member, _: member
        for member in archive:
            member.uid, member.gid, member.mode = 0, 0, member.mode & 0o755 | 0o444
            archive.extract(member, target, numeric_owner=True)
    return target


def _prune(ledger: Ledger, keep: set[str], wanted: Manifest) -> None:
    keep |= {Path(layout.CURRENT).resolve().name, files.environment_to_go_back_to() or ""}
    needed = set(wanted.parts)
    for env in ledger.within(layout.ENVS):
        if env.name in keep:
            needed.update(Manifest.of(env).parts)
        else:  # the hook first, so that a half-removed one is not taken for whole
            ledger.remove([site_packages(env) / HOOK, env])
    ledger.remove({*ledger.within(layout.WHEELS), *ledger.within(layout.PYTHONS)} - needed)
