"""The git checkout that an inventory is in."""

import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from rayfleet._host.frozen import frozen


@frozen
class Checkout:
    folder: Path
    """That of the inventory."""
    commit: str

    @classmethod
    def of(cls, sources: Iterable[str]) -> Self | None:
        """That of the first of an inventory's sources that git tracks."""
        for source in map(Path, sources):
            folder = source if source.is_dir() else source.parent
            is_tracked = _git(folder, "ls-files", "--", str(source))
            if is_tracked and (commit := _git(folder, "rev-parse", "--verify", "HEAD")):
                return cls(folder, commit)
        return None

    @property
    def is_edited(self) -> bool:
        """Whether the inventory's folder differs from the commit."""
        return _git(self.folder, "--no-optional-locks", "status", "--porcelain", "--", ".") != ""

    def includes(self, commit: str) -> bool:
        asked = ("merge-base", "--is-ancestor", "--end-of-options", commit, self.commit)
        return commit == self.commit or _git(self.folder, *asked) is not None


def _git(folder: Path, *arguments: str) -> str | None:
    """What git prints. None if it fails, or is not installed."""
    with suppress(OSError, subprocess.CalledProcessError):
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=True)
        return done.stdout.decode(errors="replace").strip()
    return None
