"""The copies that the GCS holds for hosts that missed them.

Ray lists keys by reading their values too. So nothing here lists keys: one small index names the
copies, and each is kept in parts, since one large write would hold up the GCS and its replicas.
"""

from __future__ import annotations

import fcntl
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field
from typing import Any

from rayfleet._host.apps import copies
from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.records import Stored

PART_BYTES = 4 << 20
_SECONDS = 60
_SHELF, _INDEX = b"rayfleet-shelf", b"(index)"
_FIRST_SHELF = b"rayfleet-copies"  # where release 0.2 kept each copy under one key
_COPY = re.compile(r"[\w-]+/[\w-]+")


@frozen
class Index(Stored):
    whole: Mapping[str, int] = field(default_factory=dict)
    """The number of parts of each copy that can be fetched."""
    partial: Mapping[str, int] = field(default_factory=dict)
    """The same for those that are being written or removed, so that none is left unlisted."""


def offer(client: Any, app: str, wanted: Collection[str]) -> None:
    """Has the shelf hold these copies of an app, and no others of it."""
    with _locked():
        index = _index(client, _SECONDS)
        whole = {
            copy: parts
            for copy, parts in index.whole.items()
            if copy in wanted or copies.app_of(copy) != app
        }
        gone = {c: n for c, n in {**index.partial, **index.whole}.items() if c not in whole}
        if gone:
            _put(client, _INDEX, Index(whole, gone).to_json().encode())
            for key in (key for copy, parts in gone.items() for key in _keys(copy, parts)):
                client.internal_kv_del(key, False, _SHELF, _SECONDS)
            _put(client, _INDEX, Index(whole).to_json().encode())
        for copy in wanted:
            if copy not in whole and disk.exists(layout.copy(copy)):
                whole[copy] = _add(client, copy, whole)
        client.internal_kv_del(f"{app}/".encode(), True, _FIRST_SHELF, _SECONDS)


def fetch_missing(client: Any) -> None:
    """Puts in place the copies that this host lacks."""
    for copy, parts in _index(client, 3).whole.items():
        if _COPY.fullmatch(copy) and not disk.exists(layout.copy(copy)):
            print(f"fetching the copy {copy}", flush=True)
            found = [client.internal_kv_get(key, _SHELF, _SECONDS) for key in _keys(copy, parts)]
            if all(found):  # else it has just been taken off the shelf
                copies.make_root(disk.at(layout.COPIES))
                copies.unpack(disk.at(layout.COPIES), copy, b"".join(found))


def _add(client: Any, copy: str, whole: Mapping[str, int]) -> int:
    packed = copies.pack(disk.at(layout.COPIES), copy)
    starts = range(0, len(packed), PART_BYTES)
    _put(client, _INDEX, Index(whole, {copy: len(starts)}).to_json().encode())
    for key, start in zip(_keys(copy, len(starts)), starts):
        _put(client, key, packed[start : start + PART_BYTES])
    _put(client, _INDEX, Index({**whole, copy: len(starts)}).to_json().encode())
    return len(starts)


def _index(client: Any, seconds: int) -> Index:
    text = client.internal_kv_get(_INDEX, _SHELF, seconds) or b""
    return Index.read(text.decode(errors="replace")) or Index()


def _keys(copy: str, parts: int) -> list[bytes]:
    return [f"{copy}/{number}".encode() for number in range(parts)]


def _put(client: Any, key: bytes, value: bytes) -> None:
    client.internal_kv_put(key, value, True, _SHELF, _SECONDS)


@contextmanager
def _locked() -> Iterator[None]:
    """All launchers share the index. They run on the leader alone, so a file can be their lock."""
    disk.at(layout.COPIES).mkdir(exist_ok=True)
    with disk.at(layout.SHELF_LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
