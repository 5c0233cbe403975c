"""What a run asks a host about its files, and has it do."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any, NamedTuple

from rayfleet._host import offers
from rayfleet._host.files import status, usage
from rayfleet._host.files import store as stores
from rayfleet._host.files.store import Store, blocks
from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, services
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.wire import layout
from rayfleet._host.wire.files import Catalog, Held, Item, Version
from rayfleet._host.wire.messages import Action, Answer, Call, Remark

STARTING_SECONDS = 60
PATIENCE = 30
"""Seconds for which the daemon may say that it is stuck, before the run fails."""
_MOST_IN_A_PIECE = 20_000


@frozen
class FilesOnHost:
    catalog: Catalog | None = None
    is_catalog_unreadable: bool = False
    finished: Sequence[str] = ()
    """The versions that were made whole here, and that are not known to be damaged."""
    held: Mapping[str, Held] = field(default_factory=dict)


@frozen
class FindFiles(Call[FilesOnHost]):
    def run(self) -> FilesOnHost:
        if not disk.exists(layout.FILES_STATE):
            return FilesOnHost()
        catalog, held, store = status.catalog(), status.status().held, Store(disk.at(layout.FILES))
        damaged = {one.version for one in held.values() if not one.is_whole}
        finished = [v for v in store.versions() if store.tree(v).exists() and v not in damaged]
        return FilesOnHost(catalog, not catalog and disk.exists(layout.CATALOG), finished, held)


@frozen
class PutCatalog(Action):
    catalog: Catalog

    def run(self, ledger: Ledger) -> None:
        ledger.claim(layout.FILES_STATE)
        disk.at(layout.FILES_STATE).mkdir(exist_ok=True)
        with disk.sole_writer(layout.CATALOG):
            disk.write(layout.CATALOG, self.catalog.to_json(), 0o644)


@frozen
class MakeStore(Action):
    """Makes the folders that the daemon writes in."""

    def run(self, ledger: Ledger) -> None:
        ledger.claim(layout.FILES, layout.OFFERS)
        for folder in (layout.FILES, layout.OFFERS):
            disk.at(folder).mkdir(exist_ok=True)


@frozen
class AwaitDaemon(Action):
    """Waits until the daemon goes by the catalog that is here."""

    def run(self, ledger: Ledger) -> None:
        _await_daemon()


def _await_daemon() -> Mapping[str, Held]:
    deadline, serial = time.monotonic() + STARTING_SECONDS, (status.catalog() or Catalog()).serial
    while (found := status.status()).serial < serial:
        if time.monotonic() > deadline:
            said = " ".join(services.journal(layout.FILES_SERVICE, 3))
            raise HostError(f"{layout.FILES_SERVICE} does not work: {said}")
        time.sleep(0.1)
    return found.held


@frozen
class AwaitFiles(Action):
    """Waits for as long as these names make headway, and tells how fast they came."""

    names: Sequence[str]

    def run(self, ledger: Ledger) -> Remark | None:
        fine_at = time.monotonic()
        while True:
            held = {name: one for name, one in _await_daemon().items() if name in self.names}
            due = {name: one.problem for name, one in held.items() if not one.is_whole}
            if not due:
                told = [_arrival(name, one) for name, one in held.items() if one.received]
                return Remark("; ".join(told)) if told else None
            if not all(due.values()):
                fine_at = time.monotonic()
            if time.monotonic() > fine_at + PATIENCE:
                raise HostError("; ".join(f"{name}: {problem}" for name, problem in due.items()))
            time.sleep(0.1)


def _arrival(name: str, held: Held) -> str:
    size, speed = held.received / 1e6, held.received / 1e6 / max(held.seconds, 0.01)
    return f"received {size:,.1f} MB of {name} in {held.seconds:.1f} s, at {speed:,.1f} MB/s"


@frozen
class Feed(Action):
    """Stands for sending what the host lacks of a version. The controller does that in pieces."""

    name: str
    version: str
    facts: Version
    index: str
    folder: str
    """Both are on the controller."""


class Gap(NamedTuple):
    """What a host lacks of one file. The index itself has no path."""

    path: str
    sha256: str
    offset: int
    size: int


@frozen
class Gaps(Answer):
    gaps: Sequence[Sequence[Any]]
    cursor: int
    """Where in the index to go on looking, once these are filled."""


@frozen
class TakePiece(Action):
    """Stores a piece, if there is one, and answers with what the next is to hold.

    A piece is a line with a gap, then the bytes that fill it, and so on.
    """

    version: str
    index_size: int
    piece: str | None
    cursor: int
    most_bytes: int

    def run(self, ledger: Ledger) -> Gaps:
        with stores.opened() as store:
            if self.piece:
                _take(store, disk.at(self.piece))
            if (has := store.arrived(self.version)) < self.index_size:
                size = min(self.index_size - has, self.most_bytes)
                return Gaps([Gap("", self.version, has, size)], 0)
            if not store.accept(self.version):
                raise HostError("the list of files was damaged on its way; run this again")
            return self._gaps(store)

    def _gaps(self, store: Store) -> Gaps:
        gaps: dict[str, Gap] = {}
        room, cursor = self.most_bytes, self.cursor
        for item, after in _items_from(store.blob(self.version), cursor):
            has = store.arrived(item.sha256)
            if has < item.size and item.sha256 not in gaps:
                gaps[item.sha256] = Gap(item.path, item.sha256, has, min(item.size - has, room))
                room -= gaps[item.sha256].size
            if not room or len(gaps) == _MOST_IN_A_PIECE:
                break
            cursor = after
        return Gaps(list(gaps.values()), cursor)


def _items_from(index: Path, cursor: int) -> Iterator[tuple[Item, int]]:
    """Each with the place of the next."""
    with index.open("rb") as lines:
        lines.seek(cursor)
        for line in lines:
            cursor += len(line)
            yield Item.parse(line), cursor


def _take(store: Store, piece: Path) -> None:
    with piece.open("rb") as source:
        piece.unlink()
        while line := source.readline():
            gap = Gap(*json.loads(line))
            end = source.tell() + gap.size
            store.append(gap.sha256, gap.offset, blocks(source, gap.size))
            source.seek(end)


@frozen
class RemoveStore(Action):
    """Ends the daemon and removes all files, unless a process still uses some."""

    def run(self, ledger: Ledger) -> Remark | None:
        services.Disable([layout.FILES_SERVICE]).run(ledger)
        if disk.exists(layout.OFFERS):
            offers.put("files", ())
        ledger.remove([layout.unit(layout.FILES_SERVICE)])
        services.systemctl("daemon-reload")
        if disk.exists(layout.FILES):
            with stores.opened() as store:
                for name in store.named():
                    store.unname(name)
                if usage.by_processes() & {*store.versions(), *store.views()}:
                    return Remark(f"a process still uses {layout.FILES}; a later run removes it")
        ledger.remove([layout.FILES])
        return None
