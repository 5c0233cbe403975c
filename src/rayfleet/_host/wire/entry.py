"""A file, folder or link as it should be."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from rayfleet._host.frozen import frozen


@frozen
class Entry:
    path: str
    kind: Literal["file", "folder", "link", "reserved", "absent"] = "file"
    """A reserved path is listed as ours, for the service to make."""
    content: str | None = field(default=None, repr=False)
    target: str | None = None
    mode: int = 0o644
    owner: str = "root"
    group: str = "root"
    take_over: bool = False
    """It may replace a file that a backup brought."""


def secret(path: str, content: str, *, take_over: bool = False) -> Entry:
    """A file that only root and the service's group can read."""
    return Entry(path, content=content, mode=0o640, group="ray", take_over=take_over)
