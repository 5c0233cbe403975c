"""The actions that build an environment from the controller's wheels, or add to one."""

from __future__ import annotations

import os
import pkgutil
import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rayfleet._host.frozen import frozen
from rayfleet._host.packages import bytecode, environments, sharing
from rayfleet._host.packages.environments import HOOK, site_packages
from rayfleet._host.system import disk, programs, writing
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.manifest import Manifest
from rayfleet._host.system.programs import HostError
from rayfleet._host.system.workbench import unpack_archive, workbench
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Delivery, Receiving

_SECONDS = 3600


@frozen
class Installing(Receiving):
    """An action that puts wheels in the environment of this name."""

    name: str
    manifest: Manifest

    @property
    def env(self) -> Path:
        return Path(layout.ENVS, self.name)


@frozen
class Build(Installing):
    """Builds an environment at its final path, since a moved one would run jobs on the old."""

    python: str
    found: Sequence[str] | None
    """The packages that the plan found there."""
    keep: Sequence[str]
    """The environments that are in use, and so must not be pruned."""
    like: str | None = None
    """The environment to share packages with."""

    def run(self, ledger: Ledger) -> None:
        env, wanted, has = self.env, self.manifest, environments.packages(self.env)
        is_whole = Manifest.of(env).contents == wanted.contents and has
        if is_whole and has != self.found:
            return  # another run built it while this one waited for the lock
        _prune(ledger, {self.name, *self.keep}, wanted)
        ledger.claim(env)
        with _delivered(ledger, self.delivery) as bench:
            if not is_whole:
                disk.remove(env)
                _uv(wanted, bench, "venv", "--no-project", f"--python={self.python}", env)
            if not is_whole and self.like:
                sharing.link_packages(Path(layout.ENVS, self.like), env, but=HOOK)
            wanted.save(env)
            # Another build may have had the same name.
            rebuilt = (f"--reinstall-package={name.partition('-')[0]}" for name in wanted.built)
            _fill(env, wanted, bench, *rebuilt)


@frozen
class AddPackages(Installing):
    """Adds to an environment in use. Each package is unpacked aside, and appears in one step."""

    wheels: Sequence[str]

    def run(self, ledger: Ledger) -> None:
        env, wanted = self.env, self.manifest
        with _delivered(ledger, self.delivery) as bench:
            aside = bench / "prefix"
            if self.wheels:
                _install(env, wanted, bench, self.wheels, f"--prefix={aside}", "--reinstall")
                (aside / ".lock").unlink(missing_ok=True)
                programs.run("sync", "--file-system", aside, timeout=_SECONDS)
                _move_in(aside, env)
            site = site_packages(env)
            bytecode.write(env / "bin/python", site, but=wanted.uncompiled, seconds=_SECONDS)
        wanted.save(env)


def _move_in(source: Path, target: Path) -> None:
    # A package counts as installed once its dist-info is there, so those go last.
    for path in sorted(source.iterdir(), key=lambda path: (path.suffix == ".dist-info", path)):
        if path.is_dir() and (target / path.name).is_dir():
            _move_in(path, target / path.name)
        else:
            path.replace(target / path.name)


def mend(ledger: Ledger) -> str | None:
    """Installs the node's environment again if it is damaged, and then says so."""
    started_from = re.search(
        r"^ExecStart=(\S+)/bin/python", disk.read_text(layout.UNIT) or "", re.MULTILINE
    )
    env = Path(started_from[1] if started_from else layout.CURRENT).resolve()
    damaged = next(environments.damaged_files(env), None)
    if damaged is None:
        return None
    manifest = Manifest.of(env)
    try:
        with workbench(ledger) as bench:
            _fill(env, manifest, bench, "--reinstall")
    except (HostError, OSError, zipfile.BadZipFile) as error:
        ledger.remove(
            [*(Path(layout.WHEELS, n) for n in manifest.wheels), site_packages(env) / HOOK]
        )
        cause = f"{damaged} is missing or changed, and the wheels here could not replace it"
        raise HostError(f"{cause} ({error}); the next run sends them again") from None
    return f"{damaged} was missing or changed, so the environment was built again"


def _fill(env: Path, manifest: Manifest, bench: Path, *options: str) -> None:
    site = site_packages(env)
    (site / HOOK).unlink(missing_ok=True)
    _install(env, manifest, bench, manifest.wheels, "--exact", *options)
    bytecode.write(env / "bin/python", site, but=manifest.uncompiled, seconds=_SECONDS)
    try:
        programs.run(env / "bin/python", "-I", "-c", "import ssl, zlib", user="ray", cwd="/")
    except HostError as error:
        python = (env / "bin/python").resolve()
        raise HostError(
            f"the user ray cannot run {python}; set ray_python to another ({error})"
        ) from None
    programs.run("sync", "--file-system", env, timeout=_SECONDS)
    disk.write(site / HOOK, pkgutil.get_data(__name__, HOOK) or b"", 0o644)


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
    programs.run(uv, *settings, *arguments, env={"PATH": os.defpath}, timeout=_SECONDS)


@contextmanager
def _delivered(ledger: Ledger, delivery: Delivery | None) -> Iterator[Path]:
    """A workbench, once what was delivered has been put in its place."""
    with workbench(ledger) as bench:
        if delivery:
            _unpack(ledger, delivery, bench)
        yield bench


def _unpack(ledger: Ledger, delivery: Delivery, bench: Path) -> None:
    checksums = delivery.checksums
    places = {
        n: Path(layout.WHEELS if n.endswith(".whl") else layout.PYTHONS, n) for n in checksums
    }
    ledger.claim(*places.values())
    with tarfile.open(delivery.path) as archive:
        for name, place in places.items():
            with (bench / name).open("wb") as target:
                if source := archive.extractfile(name):
                    shutil.copyfileobj(source, target, 1 << 20)
            if disk.checksum(bench / name) != checksums[name]:
                raise HostError(f"{name} was damaged on its way; run the playbook again")
            if name.endswith(".whl"):
                (bench / name).replace(place)
            elif not place.exists():
                unpack_archive(bench / name, bench / "python").rename(place)


def _prune(ledger: Ledger, keep: set[str], wanted: Manifest) -> None:
    keep |= {Path(layout.CURRENT).resolve().name, writing.environment_to_go_back_to() or ""}
    if unused := [env for env in ledger.within(layout.ENVS) if env.name not in keep]:
        keep |= {env.name for env in sharing.in_use(unused)}
    needed = set(wanted.parts)
    for env in ledger.within(layout.ENVS):
        if env.name in keep:
            needed.update(Manifest.of(env).parts)
        else:  # the hook first, so that a half-removed one is not taken for whole
            ledger.remove([site_packages(env) / HOOK, env])
    present = (*ledger.within(layout.WHEELS), *ledger.within(layout.PYTHONS))
    ledger.remove([path for path in present if str(path) not in needed])
