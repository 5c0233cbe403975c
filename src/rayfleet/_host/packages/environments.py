"""Reading the versioned Python environments."""

from __future__ import annotations

import base64
import csv
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from pathlib import Path

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.manifest import Manifest
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call

# Python runs this file at start-up, so a bare `ray.init()` joins the cluster on its edition.
# It is written last, which also tells a finished environment from an interrupted one.
HOOK = "rayfleet.pth"


@frozen
class Environment:
    packages: Sequence[str] | None
    """What is really installed, as `name-version`. None if it is not whole."""
    contents: str
    """The name for what it was made of."""
    wheels: Sequence[str]
    built: Sequence[str] = ()


@frozen
class Installed:
    """The environments that we have built on a host, and what they were built from."""

    envs: Mapping[str, Environment] = field(default_factory=dict)
    wheels: Sequence[str] = ()
    pythons: Sequence[str] = ()
    strangers: Sequence[str] = ()
    """Others' environments, wheels and Pythons, in the folders where ours go."""
    other_pythons: Sequence[str] = ()
    """The minor versions of Python that have a command of their own."""


@frozen
class FindInstalled(Call[Installed]):
    def run(self) -> Installed:
        ledger = Ledger.load()
        folders = (layout.ENVS, layout.WHEELS, layout.PYTHONS)
        present = [path for folder in folders for path in disk.matching(f"{folder}/*")]
        versions = (f"3.{minor}" for minor in range(10, 16))
        return Installed(
            envs={env.name: _environment(env) for env in ledger.within(layout.ENVS)},
            wheels=[path.name for path in ledger.within(layout.WHEELS)],
            pythons=[path.name for path in ledger.within(layout.PYTHONS)],
            strangers=[path for path in present if not ledger.owns(path)],
            other_pythons=[version for version in versions if shutil.which(f"python{version}")],
        )


def _environment(env: Path) -> Environment:
    manifest = Manifest.of(env)
    return Environment(packages(env), manifest.contents, manifest.wheels, manifest.built)


def site_packages(env: Path) -> Path:
    return next(env.glob("lib/python3*/site-packages"), env)


def packages(env: Path) -> list[str] | None:
    """What is really installed, as `name-version`, or None if the environment is unusable."""
    site = site_packages(env)
    if not (site / HOOK).exists() or not (env / "bin/python").exists():
        return None
    return sorted(path.stem for path in site.glob("*.dist-info"))


def damaged_files(env: Path) -> Iterator[Path]:
    """The files that are missing or changed, by the lists that were made as they were installed."""
    site = site_packages(env)
    for record in sorted(site.glob("*.dist-info/RECORD")):
        for name, noted, *_ in filter(None, csv.reader(record.read_text().splitlines())):
            digest = bytes.fromhex(disk.checksum(site / name) or "")
            found = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            is_script = "/bin/" in name and name.startswith("../")  # `sharing` rewrites those
            if (
                noted.startswith("sha256=")
                and not (is_script and found)
                and noted != f"sha256={found}"
            ):
                yield site / name
