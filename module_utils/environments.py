"""Reading the versioned Python environments."""

from __future__ import annotations

import base64
import csv
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from . import host, layout

# Python runs this line at start-up, so a bare `ray.init()` joins the cluster, from cron too.
# It is written last, which also tells a finished environment from an interrupted one.
HOOK = "rayfleet.pth"
HOOK_LINE = (
    "import os; exec('if os.access(path, os.R_OK):\\n with open(path) as file:\\n"
    '  for line in file: os.environ.setdefault(*line.strip().split("=", 1))\', '
    f"{{'os': os, 'path': '{layout.CLIENT_ENV}'}})\n"
)
_MANIFEST = "rayfleet.json"
_WHEEL_LIST = "rayfleet-uses.txt"  # what an environment with no manifest has


@dataclass(frozen=True)
class Manifest:
    """What an environment was made of."""

    contents: str
    """A name for all of that. It is the folder's name too, until packages are added."""
    wheels: Sequence[str]
    python_archive: str | None
    uncompiled: Sequence[str] = ()
    built: Sequence[str] = ()
    """The wheels whose names do not tell their content, as those of an index do."""
    format: int = 1

    @classmethod
    def of(cls, env: Path) -> Manifest:
        try:
            return cls(**host.read_map(env / _MANIFEST))
        except TypeError:
            names = (host.read_text(env / _WHEEL_LIST) or "").split()
            archive = next((name for name in names if not name.endswith(".whl")), None)
            return cls(env.name, [name for name in names if name != archive], archive)

    def save(self, env: Path) -> None:
        host.write(env / _MANIFEST, json.dumps(asdict(self), indent=1) + "\n", 0o644)

    @property
    def parts(self) -> list[Path]:
        python = [Path(layout.PYTHONS, self.python_archive)] if self.python_archive else []
        return [*(Path(layout.WHEELS, name) for name in self.wheels), *python]


def site_packages(env: Path) -> Path:
    return next(env.glob("lib/python3*/site-packages"), env)


def packages(env: Path) -> list[str] | None:
    """What is really installed, as `name-version`, or None if the environment is unusable."""
    site = site_packages(env)
    if not (site / HOOK).exists() or not (env / "bin/python").exists():
        return None
    return sorted(path.stem for path in site.glob("*.dist-info"))


def damaged_files(env: Path) -> Iterator[Path]:
    """Those that are missing or changed, by the lists that were made as they were installed."""
    site = site_packages(env)
    for record in sorted(site.glob("*.dist-info/RECORD")):
        for name, noted, *_ in filter(None, csv.reader(record.read_text().splitlines())):
            digest = bytes.fromhex(host.checksum(site / name) or "")
            found = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            if noted.startswith("sha256=") and noted != f"sha256={found}":
                yield site / name
