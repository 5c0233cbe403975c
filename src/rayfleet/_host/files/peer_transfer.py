"""Passes a run's archives, such as wheels and apps' sources, from one host to the others.

It is the server and the client of `ray_files`, for the length of a run. Hosts may have no token
and no certificate yet, so the controller makes up both for the occasion.
"""

from __future__ import annotations

import shutil
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import field, replace
from pathlib import Path

from rayfleet._host.files.peer_client import Client
from rayfleet._host.files.peer_server import Server
from rayfleet._host.files.store import Store
from rayfleet._host.files.trust import Trust
from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, network, programs
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.system.workbench import NotPassedOnError
from rayfleet._host.wire import layout, messages
from rayfleet._host.wire.files import Catalog, Peer, Version
from rayfleet._host.wire.messages import Action, Answer, Answers, Receiving

_UNIT = "rayfleet-offer.service"
_SANDBOX = ("CapabilityBoundingSet=", "NoNewPrivileges=yes", "ProtectSystem=strict")
_STARTING_SECONDS = 20
_IDLE_SECONDS = 600  # after which the server ends by itself, should the run have been killed


@frozen
class Ticket:
    """What a host that serves, and one that fetches from it, both need."""

    seed: str
    """The one that serves."""
    addresses: Mapping[str, str]
    """By host: its own, and those that it admits."""
    key: str = field(repr=False)
    identity: str | None = field(default=None, repr=False)
    """With TLS, a key and its certificate."""
    authority: str | None = None
    port: int = 0

    def catalog(self, versions: Mapping[str, Version]) -> Catalog:
        hosts = {name: Peer(address, self.port, {}) for name, address in self.addresses.items()}
        return Catalog(hosts=hosts, versions=versions)

    def save(self, folder: Path) -> None:
        """Where only root can read it."""
        (folder / "identity.pem").write_text(self.identity or "")
        (folder / "authority.pem").write_text(self.authority or "")
        (folder / "ticket.json").write_text(messages.encode(self))

    def trust(self, folder: Path) -> Trust:
        """Once it has been saved in that folder."""
        if not self.identity:
            return Trust(self.key.encode())
        return Trust.with_tls(self.key.encode(), folder / "identity.pem", folder / "authority.pem")


@frozen
class Serving(Answer):
    port: int


@frozen
class StartServing(Action):
    """Answers nothing if that fails, and the controller then sends to each host."""

    ticket: Ticket

    def run(self, ledger: Ledger) -> Serving | None:
        StopServing().run(ledger)
        ledger.claim(layout.OFFER)
        (folder := disk.at(layout.OFFER)).mkdir(mode=0o700)
        address = self.ticket.addresses[self.ticket.seed]
        with suppress(HostError, OSError):
            with socket.create_server((address, 0)) as trial:
                port = trial.getsockname()[1]
            replace(self.ticket, port=port).save(folder)
            (folder / "code.zip").write_bytes(programs.ARCHIVE.read_bytes())
            server = (sys.executable, "-I", folder / "code.zip", "files.peer_transfer")
            options = (f"--unit={_UNIT}", "--collect", *(f"--property={p}" for p in _SANDBOX))
            programs.run("systemd-run", *options, *server)
            deadline = time.monotonic() + _STARTING_SECONDS
            while time.monotonic() < deadline:
                if network.knock(address, port).answer == "open":
                    return Serving(port)
                time.sleep(0.05)
        return None


@frozen
class Keep(Receiving):
    """Puts an archive where the server finds it. Each host that fetches it checks it."""

    sha256: str

    def run(self, ledger: Ledger) -> None:
        assert self.delivery
        blob = Store(disk.at(layout.OFFER)).blob(self.sha256)
        blob.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(disk.at(self.delivery.path), blob)
        disk.give(Path(layout.OFFER, blob.relative_to(disk.at(layout.OFFER))), "root", "root")


@frozen
class StopServing(Action):
    def run(self, ledger: Ledger) -> None:
        programs.run("systemctl", "stop", _UNIT, accept=(0, 5))  # 5: there is none
        ledger.remove([layout.OFFER])


@frozen
class Fetching(Action):
    """Runs an action with its archive taken from another host, and not from the controller."""

    action: Receiving
    sha256: str
    size: int
    ticket: Ticket
    host: str

    def completed(self, host: str, answers: Answers) -> Action:
        action = self.action.completed(host, answers)
        if not (serving := answers.of(self.ticket.seed, Serving)):
            return action
        assert isinstance(action, Receiving)
        return replace(self, action=action, ticket=replace(self.ticket, port=serving[-1].port))

    def run(self, ledger: Ledger) -> Answer | None:
        assert self.action.delivery
        with self._archive() as archive:
            delivery = replace(self.action.delivery, path=f"/{archive.relative_to(disk.ROOT)}")
            return replace(self.action, delivery=delivery).run(ledger)

    @contextmanager
    def _archive(self) -> Iterator[Path]:
        if (own := Store(disk.at(layout.OFFER)).blob(self.sha256)).exists():
            yield own
            return
        with tempfile.TemporaryDirectory(dir=disk.at("/var/tmp")) as folder:
            store = Store(Path(folder))
            self.ticket.save(store.top)
            with closing(Client(self.host, store, self.ticket.trust(store.top))) as client:
                self._fetch(client, store)
            yield store.blob(self.sha256)

    def _fetch(self, client: Client, store: Store) -> None:
        catalog = self.ticket.catalog({self.sha256: Version(self.size, 1, 0)})
        while (had := store.arrived(self.sha256)) < self.size:
            client.fetch_more(catalog, self.sha256, self.sha256, self.size)
            if store.arrived(self.sha256) == had:
                raise NotPassedOnError(client.last_failure or f"{self.ticket.seed} has no copy")
        if not store.accept(self.sha256):
            raise NotPassedOnError(f"what {self.ticket.seed} sent had a wrong checksum")


class _ServerForOneRun(Server):
    timeout = _IDLE_SECONDS
    is_idle = False

    def handle_timeout(self) -> None:
        self.is_idle = threading.active_count() == 1


def main(arguments: list[str]) -> int:
    folder = disk.at(layout.OFFER)
    ticket: Ticket = messages.decode((folder / "ticket.json").read_text())
    catalog, trust = ticket.catalog({}), ticket.trust(folder)
    own = catalog.hosts[ticket.seed]
    with _ServerForOneRun(own, Store(folder), trust, catalog, doubt=lambda: None) as server:
        while not server.is_idle:
            server.handle_request()
    return 0
