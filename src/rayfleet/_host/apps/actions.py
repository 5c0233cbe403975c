"""The actions that put an app's copies in place, make its changes known, and take it away."""

from __future__ import annotations

from collections.abc import Sequence

from rayfleet._host.apps import copies, usage
from rayfleet._host.apps.in_ray import Announce, Retire, Shelve
from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, programs
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.workbench import whole
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Call, Receiving, Remark


@frozen
class ReserveCopies(Action):
    """Lists the folder of the copies as ours, for the service to make."""

    def run(self, ledger: Ledger) -> None:
        ledger.claim(layout.COPIES, take_over=disk.exists(layout.copy(copies.MARK)))


@frozen
class PutCopy(Receiving):
    copy: str

    def run(self, ledger: Ledger) -> None:
        packed = whole(self.delivery, self.copy).read_bytes()
        with disk.as_service():
            copies.unpack(disk.at(layout.COPIES), self.copy, packed)


@frozen
class RemoveCopies(Action):
    """Removes those of these copies that no process uses."""

    names: Sequence[str]

    def run(self, ledger: Ledger) -> Remark | None:
        used = usage.by_processes()
        with disk.as_service():
            for name in self.names:
                if name not in used:
                    copies.remove(disk.at(layout.COPIES), name)
        if kept := [name for name in self.names if name in used]:
            return Remark(f"a process still uses {', '.join(kept)}, so a later run removes that")
        return None


@frozen
class RetireApp(Action):
    """Takes an app out of Serve and the GCS. Of several heads, only the leader does that."""

    name: str

    def run(self, ledger: Ledger) -> None:
        if _leads():
            _in_ray(Retire(self.name))
        with disk.as_service():
            disk.remove(layout.app_state(self.name))


@frozen
class ShelveApp(Action):
    """Offers the copies of an app that keeps running to late hosts, as its next start would."""

    name: str

    def run(self, ledger: Ledger) -> None:
        if _leads():
            _in_ray(Shelve(self.name))


@frozen
class AnnounceApps(Action):
    """Tells the other heads, through the GCS, which apps this one has and should have."""

    def run(self, ledger: Ledger) -> None:
        _in_ray(Announce())


def _leads() -> bool:
    return disk.exists(layout.LEADING) or not disk.exists(layout.HEADS)


def _in_ray(call: Call[None]) -> None:
    options = {"env": programs.CLEAN_ENVIRONMENT, "umask": 0o007, **programs.AS_SERVICE}
    programs.run_under(f"{layout.CURRENT}/bin/python", call, timeout=300, **options)
