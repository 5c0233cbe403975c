"""The actions on the store of several heads: installing it, founding it, and handing over."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from rayfleet._host.failover import sealing, sentinel, store
from rayfleet._host.failover.sentinel import Sentinel, Vote
from rayfleet._host.failover.store import Store
from rayfleet._host.failover.valkey import StoreError
from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, services
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.system.workbench import install_program, whole
from rayfleet._host.wire import layout
from rayfleet._host.wire.heads import Founding, Heads
from rayfleet._host.wire.messages import Action, Receiving

T = TypeVar("T")

_PATIENCE = 60


@frozen
class InstallValkey(Receiving):
    version: str

    def run(self, ledger: Ledger) -> None:
        archive = whole(self.delivery, "Valkey")
        install_program(
            ledger, archive, layout.valkey(self.version), "bin/valkey-server", sealing.seal
        )


@frozen
class SealValkey(Action):
    folder: str

    def run(self, ledger: Ledger) -> None:
        sealing.seal(self.folder)


@frozen
class RejoinStore(Action):
    """Stops the store and Sentinel, which at their next start ask the other heads how to go on."""

    def run(self, ledger: Ledger) -> None:
        services.Stop(layout.STORE_SERVICES).run(ledger)
        with disk.as_service():
            disk.remove(layout.SENTINEL_STATE)


@frozen
class FoundStore(Action):
    """Lets the store, which it stops, start from the newest copy that these heads have."""

    heads: Heads
    primary: str
    """The address to begin with. If another has a newer copy, Sentinel elects that one."""
    founding: Founding

    def run(self, ledger: Ledger) -> None:
        services.Stop(layout.STORE_SERVICES).run(ledger)
        ledger.claim(layout.STORE)
        heads, vote = self.heads, Vote(self.primary, self.founding.epoch)
        first = sentinel.settings(
            vote, heads.ports["store"], heads.majority, heads.addresses.values()
        )
        with disk.as_service():
            disk.at(layout.STORE).mkdir(mode=0o700, exist_ok=True)
            disk.write(layout.SENTINEL_STATE, first, 0o600, "ray", "ray")
            disk.write(layout.FOUNDING, self.founding.to_json(), 0o600, "ray", "ray")


@frozen
class HandOver(Action):
    """Unless one of these addresses is the primary, the first that can becomes it."""

    heads: Heads
    successors: Sequence[str]

    def run(self, ledger: Ledger) -> None:
        elector = Sentinel.at(self.successors[0], self.heads)
        if _await("Sentinel does not answer", elector.vote).primary in self.successors:
            return
        address = _await(
            "no other head is in step",
            lambda: next(filter(elector.candidates().__contains__, self.successors), None),
        )
        # Sentinel takes no name, so the successor is given the best priority for the while.
        successor = Store.at(address, self.heads)

        def is_moved() -> bool:
            if elector.vote().primary == address:
                return True
            if successor.standing().is_in_step:
                successor.set_priority(store.CHOSEN)
            if elector.candidates().get(address) == store.CHOSEN:
                elector.hand_over()
            return False

        try:
            _await("Sentinel has not moved the store", is_moved)
        finally:
            with suppress(StoreError):
                successor.set_priority(store.READY)


def _await(failure: str, find: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(StoreError):  # an election is under way, or a part restarts
            if found := find():
                return found
        time.sleep(0.3)
    raise HostError(f"{failure} in {_PATIENCE} s; see `journalctl -u ray-sentinel`")
