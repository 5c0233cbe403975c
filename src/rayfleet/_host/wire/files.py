"""What hosts are to have of `ray_files`, and how far each has got."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any, NamedTuple

from rayfleet._host.frozen import frozen
from rayfleet._host.wire.records import Stored

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
SHA256 = r"[0-9a-f]{64}"
VARIABLE = "RAYFLEET_FILES"
View = Mapping[str, str]
"""The versions that an app was deployed with, by name."""


class Item(NamedTuple):
    """One file of a version. An index has a line for each, and its SHA-256 names the version."""

    path: str
    size: int
    sha256: str

    def line(self) -> str:
        return json.dumps(self) + "\n"

    @classmethod
    def parse(cls, line: bytes) -> Item:
        item = cls(*json.loads(line))
        if {"", ".", ".."} & set(item.path.split("/")) or not re.fullmatch(SHA256, item.sha256):
            raise ValueError(f"an index lists {item.path!r}, which cannot be a file of it")
        return item


def items(index: Path) -> Iterator[Item]:
    with index.open("rb") as lines:
        yield from map(Item.parse, lines)


def view_name(view: View) -> str:
    return hashlib.sha256(json.dumps(view, sort_keys=True).encode()).hexdigest()[:10]


def pinned(name: str, version: str) -> str:
    """The name under which a host offers one version, for the apps that were deployed with it."""
    return f"{name}@{version[:10]}"


def _nest(record: object, name: str, kind: type) -> None:
    """Makes dataclasses of the values of a map that was read from JSON."""
    found: Mapping[str, Any] = getattr(record, name)
    made = {key: kind(**one) if isinstance(one, dict) else one for key, one in dict(found).items()}
    object.__setattr__(record, name, made)


@frozen
class Lock:
    """What a name's source turned out to be."""

    version: str
    declaration: str
    """A checksum of its entry in `ray_files`."""
    model: str | None = None
    """For Hugging Face, the source as it was written."""
    commit: str | None = None


@frozen
class Version:
    size: int
    count: int
    index_size: int
    seed: str = ""
    """The host that the controller sent it to."""


@frozen
class Peer:
    address: str
    port: int
    wants: Mapping[str, str]
    """Versions, by name."""


@frozen
class Catalog(Stored):
    """catalog.json: the same on all hosts. One that missed a run takes a later one from a peer."""

    serial: int = 0
    hosts: Mapping[str, Peer] = field(default_factory=dict)
    versions: Mapping[str, Version] = field(default_factory=dict)
    locks: Mapping[str, Lock] = field(default_factory=dict)
    views: Mapping[str, Sequence[View]] = field(default_factory=dict)
    """By app: the present one, then those that it may be taken back to."""

    def __post_init__(self) -> None:
        _nest(self, "hosts", Peer)
        _nest(self, "versions", Version)
        _nest(self, "locks", Lock)
        for named in (*(peer.wants for peer in self.hosts.values()), *self.all_views):
            for name, version in named.items():
                if not (re.fullmatch(NAME, name) and re.fullmatch(SHA256, version)):
                    raise TypeError(f"{name!r} and {version!r} would not be safe in a path")

    @property
    def all_views(self) -> list[View]:
        return [view for views in self.views.values() for view in views]

    def chain(self, version: str) -> list[str]:
        """The hosts that want a version, each after the one that it takes it from."""
        names = [name for name, peer in self.hosts.items() if version in peer.wants.values()]
        seed = self.versions[version].seed
        start = names.index(seed) if seed in names else 0
        return [*names[start:], *names[:start]]


@frozen
class Held:
    """How one name stands on a host."""

    version: str
    declaration: str | None = None
    is_whole: bool = False
    lacking: int | None = None
    """Bytes. None until the index has arrived."""
    received: int = 0
    seconds: float = 0
    problem: str | None = None
    """Why it gets no further."""
    damage: str | None = None
    """The last fault that was found in it, be it mended or not."""
    damaged_at: float = 0
    read_at: float = 0
    """When the last reading of every byte began, once that has ended."""


@frozen
class Status(Stored):
    """status.json: what the daemon has made of the catalog with this serial."""

    serial: int = 0
    held: Mapping[str, Held] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _nest(self, "held", Held)


@frozen
class Probed:
    """How a host's files stood, after it was asked at this time of its own to read them."""

    asked_at: float
    held: Mapping[str, Held]
