"""How the heads stand, as this one sees it."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from typing import TypeVar

from rayfleet._host.failover import beacon, sealing
from rayfleet._host.failover.store import Store
from rayfleet._host.failover.valkey import StoreError
from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.cluster import NoAnswer
from rayfleet._host.wire.heads import Beacon, Copy, Heads, HeadsSeen
from rayfleet._host.wire.messages import Call

T = TypeVar("T")


@frozen
class FindHeads(Call[HeadsSeen]):
    """Only a host that is one of the heads listens to the beacons."""

    def run(self) -> HeadsSeen:
        own_copy = _copy_in(Store.own())
        if not own_copy and not disk.exists(layout.STORE_DATA):
            own_copy = Copy()
        seen = heads_seen() if disk.exists(layout.STORE_PEM) else HeadsSeen(listed())
        return replace(seen, own_copy=own_copy, unsealed=sealing.unsealed())


def listed() -> Heads | None:
    return Heads.read(disk.read_text(layout.HEADS))


def heads_seen() -> HeadsSeen:
    heads = listed()
    if not heads:
        return HeadsSeen()
    seen = HeadsSeen(heads, beacons(heads))
    return seen if seen.leader else replace(seen, copies=copies(heads))


def no_leader(seen: HeadsSeen) -> NoAnswer:
    is_down = all(said.state == "waiting" for said in seen.beacons.values())
    return NoAnswer("no head leads", no_gcs=is_down, leaderless=seen)


def is_standby(seen: HeadsSeen) -> bool:
    return seen.listed is not None and not disk.exists(layout.LEADING)


def beacons(heads: Heads) -> dict[str, Beacon]:
    """What each head says of itself, if it can be heard."""

    return _ask_all(heads, lambda address: beacon.hear(address, heads.ports["beacon"]))


def copies(heads: Heads) -> dict[str, Copy]:
    """What each head's store holds, if it answers."""
    return _ask_all(heads, lambda address: _copy_in(Store.at(address, heads)))


def _copy_in(store: Store) -> Copy | None:
    with closing(store), suppress(StoreError):
        return store.standing().copy
    return None


def _ask_all(heads: Heads, ask: Callable[[str], T | None]) -> dict[str, T]:
    with ThreadPoolExecutor(8) as pool:
        heard = dict(zip(heads.addresses, pool.map(ask, heads.addresses.values())))
    return {name: said for name, said in heard.items() if said}
