"""Runs for ray-files.service: has the host hold what the catalog says, and offer what is whole."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from rayfleet._host import offers
from rayfleet._host.files import status, usage
from rayfleet._host.files import store as stores
from rayfleet._host.files.keeper import Keeper
from rayfleet._host.files.peer_client import Client
from rayfleet._host.files.peer_server import Server
from rayfleet._host.files.store import Store
from rayfleet._host.files.trust import Trust
from rayfleet._host.system import disk
from rayfleet._host.system.programs import HostError
from rayfleet._host.wire import layout
from rayfleet._host.wire.files import Catalog, Held, Status, pinned, view_name
from rayfleet._host.wire.records import Record

TICK = 0.25
ASKING = 5
TIDYING = 5
GRACE = 60
"""Seconds that a replaced version stays after its last use, since work may be between two files."""


class Daemon:
    def __init__(self, host: str, catalog: Catalog, store: Store, trust: Trust) -> None:
        self._host, self._store, self._trust = host, store, trust
        self._own = catalog.hosts[host]
        self._server = Server(self._own, store, trust, catalog, self._doubt)
        self._keepers: dict[str, Keeper] = {}
        self._used_at: dict[str, float] = {}
        self._tidied: tuple[object, float] = (None, 0.0)
        self._names: dict[str, str] = {}
        """The name that each version has had."""
        self._needs_sweeping = True
        self._started_at = time.time()
        self._catalog_stamp = 0
        self._told: Status | None = None
        self._offered: list[str] | None = None

    @property
    def _catalog(self) -> Catalog:
        return self._server.catalog

    def run(self) -> None:
        """Returns if the host is to listen elsewhere, and systemd then starts this afresh."""
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        threading.Thread(target=self._keep_asking, daemon=True).start()
        while True:
            self._read_catalog()
            own = self._catalog.hosts.get(self._host) or replace(self._own, wants={})
            if (own.address, own.port) != (self._own.address, self._own.port):
                return
            self._tend(own.wants)
            time.sleep(TICK)

    def _read_catalog(self) -> None:
        with suppress(FileNotFoundError):
            stamp = disk.at(layout.CATALOG).stat().st_mtime_ns
            if stamp != self._catalog_stamp:
                self._catalog_stamp = stamp
                self._server.catalog = status.catalog() or self._catalog

    def _keep_asking(self) -> None:
        """Takes a later catalog from the peers, since a run may have missed this host."""
        client = Client(self._host, self._store, self._trust)
        while True:
            later = self._host in self._catalog.hosts and client.later_catalog(self._catalog)
            if later:
                with suppress(OSError):  # as on a full disk; it is tried again
                    self._adopt(later)
            time.sleep(ASKING)

    def _adopt(self, later: Catalog) -> None:
        """Keeps a peer's catalog, unless a run has just brought this one or a later one."""
        with disk.sole_writer(layout.CATALOG):
            if later.serial > (status.catalog() or self._catalog).serial:
                disk.write(layout.CATALOG, later.to_json(), 0o644)

    def _doubt(self) -> None:
        for keeper in list(self._keepers.values()):
            keeper.doubted_at = time.time()

    def _tend(self, wants: Mapping[str, str]) -> None:
        store, views = self._store, self._catalog.all_views
        of_apps = {(name, v) for view in views for name, v in view.items() if name in wants}
        still_here = {version for _, version in of_apps if store.tree(version).exists()}
        self._keep({*wants.values(), *still_here})
        held = {version: keeper.held for version, keeper in self._keepers.items()}
        whole = {version for version in held if held[version].is_whole}

        for name in store.named().keys() - wants.keys():
            store.unname(name)
        current = [name for name, version in wants.items() if version in whole]
        for name in current:
            store.name(name, wants[name])
        for view in views:
            store.make_view(view)
        offered = sorted([*current, *(pinned(*pair) for pair in of_apps if pair[1] in whole)])
        if offered != self._offered:
            offers.put("files", offered)
            self._offered = offered
        self._tidy(wants, is_all_whole=whole == held.keys())
        self._tell({name: held[version] for name, version in wants.items()})

    def _keep(self, versions: set[str]) -> None:
        """Has one thread keep each of these versions, and passes on a probe's request to them."""
        for version in self._keepers.keys() - versions:
            self._keepers.pop(version).stopping.set()
        for version in versions - self._keepers.keys():
            client = Client(self._host, self._store, self._trust)
            self._keepers[version] = Keeper(version, self._store, client, lambda: self._catalog)
            self._keepers[version].start()
        with suppress(FileNotFoundError):
            asked_at = disk.at(layout.FILES_PROBE).lstat().st_mtime
            for keeper in self._keepers.values():
                if asked_at > self._started_at:
                    keeper.doubted_at = max(keeper.doubted_at, asked_at)

    def _tidy(self, wants: Mapping[str, str], *, is_all_whole: bool) -> None:
        """Removes the versions that nothing wants or uses."""
        store, now = self._store, time.monotonic()
        named = store.named()
        state = (self._catalog.serial, named, is_all_whole)
        if self._tidied[0] == state and now < self._tidied[1] + TIDYING:
            return
        self._tidied = state, now
        self._names |= {version: name for name, version in named.items()}
        views = store.views()
        old_views = views.keys() - set(map(view_name, self._catalog.all_views))
        old = set(store.versions()) - {*self._keepers, *named.values()}
        used = usage.by_processes() if old or old_views else set()
        store.remove_views(old_views - used)
        for name in used & views.keys():
            used.update(views[name].values())
        self._used_at = {v: now if v in used else self._used_at.get(v, now) for v in old}
        for version in old - used:
            is_replaced = version not in self._names or self._names[version] in wants
            if now > self._used_at[version] + GRACE or not is_replaced:
                store.remove_version(version)
                store.sweep(is_all_whole=False)  # a new version may be waiting for the room
                self._needs_sweeping = True
        if self._needs_sweeping and is_all_whole:
            store.sweep(is_all_whole=True)
            self._needs_sweeping = False

    def _tell(self, held: Mapping[str, Held]) -> None:
        declarations = {
            (n, lock.version): lock.declaration for n, lock in self._catalog.locks.items()
        }
        told = Status(
            self._catalog.serial,
            {n: replace(h, declaration=declarations.get((n, h.version))) for n, h in held.items()},
        )
        if told != self._told:
            disk.write(layout.FILES_STATUS, told.to_json(), 0o644)
            self._told = told


def main(arguments: list[str]) -> int:
    node, catalog = Record.read(disk.read_text(layout.RECORD)), status.catalog()
    try:
        offers.put("files", ())  # until it is known to be whole
        if not node or not catalog or node.name not in catalog.hosts:
            raise HostError(f"{layout.RECORD} or {layout.CATALOG} is damaged; run site")
        with stores.opened() as store:
            Daemon(node.name, catalog, store, Trust.of(node)).run()
    except (HostError, OSError) as error:
        print(f"{layout.FILES_SERVICE} fails: {error}")
        return 1
    return 0
