"""The resources that a node offers live for as long as its host has something.

An empty file such as `files/minilm` in `layout.OFFERS` stands for `rayfleet/files/minilm`. The
supervisor reads that folder, which only root can change.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Literal

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action
from rayfleet._host.wire.records import Resize

Kind = Literal["files", "env"]
AMOUNT = 1_000_000
_PREFIXES = ("rayfleet/files/", "rayfleet/env/")


def resource(kind: Kind, name: str) -> str:
    return f"rayfleet/{kind}/{name}"


def is_offer(name: str) -> bool:
    return name.startswith(_PREFIXES)


def declared(totals: Mapping[str, int]) -> dict[str, int]:
    """These totals, less the offers among them."""
    return {name: total for name, total in totals.items() if not is_offer(name)}


def current() -> dict[str, int]:
    """What this host's node is to offer now."""
    marks = disk.matching(f"{layout.OFFERS}/*/*")
    return {f"rayfleet{mark.removeprefix(layout.OFFERS)}": AMOUNT for mark in marks}


def put(kind: Kind, names: Collection[str]) -> None:
    """Makes these the only offers of their kind."""
    folder = disk.at(f"{layout.OFFERS}/{kind}")
    folder.mkdir(exist_ok=True)
    for mark in folder.iterdir():
        if mark.name not in names:
            mark.unlink()
    for name in names:
        (folder / name).touch()
    _copy_to_the_live_change()


def _copy_to_the_live_change() -> None:
    """A node that has run since before `layout.OFFERS` was known reads only resize.json."""
    # A daemon's sandbox lacks the folder if the node started later.
    with suppress(OSError), disk.sole_writer(layout.RESIZE):
        before = Resize.read(disk.read_text(layout.RESIZE)) or Resize({})
        after = Resize(declared(before.resources) | current())
        if after != before and disk.exists(layout.STARTED):
            disk.write(layout.RESIZE, after.to_json(), 0o644)


@frozen
class SetOffers(Action):
    """Has the node offer these names of one kind, and no others of it."""

    kind: Kind
    names: Sequence[str]

    def run(self, ledger: Ledger) -> None:
        ledger.claim(layout.OFFERS)
        disk.at(layout.OFFERS).mkdir(exist_ok=True)
        put(self.kind, self.names)


@frozen
class SetTotals(Action):
    """Gives the running node new totals, and leaves its offers as they are."""

    totals: Mapping[str, int]

    def run(self, ledger: Ledger) -> None:
        ledger.claim(layout.RESIZE)
        with disk.sole_writer(layout.RESIZE):
            disk.write(layout.RESIZE, Resize({**self.totals, **current()}).to_json(), 0o644)
