"""The note in each environment, by which its wheels are known to be ours and in use."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk
from rayfleet._host.wire import layout

_MANIFEST = "rayfleet.json"
_WHEEL_LIST = "rayfleet-uses.txt"  # what an environment with no manifest has


@frozen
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
    def of(cls, env: str | Path) -> Manifest:
        try:
            return cls(**disk.read_map(f"{env}/{_MANIFEST}"))
        except TypeError:
            names = (disk.read_text(f"{env}/{_WHEEL_LIST}") or "").split()
            archive = next((name for name in names if not name.endswith(".whl")), None)
            return cls(Path(env).name, [name for name in names if name != archive], archive)

    def save(self, env: str | Path) -> None:
        disk.write(f"{env}/{_MANIFEST}", json.dumps(asdict(self), indent=1) + "\n", 0o644)

    @property
    def parts(self) -> list[str]:
        """The paths of its wheels, and of its Python if we put that there."""
        wheels = [f"{layout.WHEELS}/{name}" for name in self.wheels]
        return (
            [*wheels, f"{layout.PYTHONS}/{self.python_archive}"] if self.python_archive else wheels
        )
