"""The action that starts the node."""

from __future__ import annotations

from contextlib import suppress

from rayfleet._host.frozen import frozen
from rayfleet._host.packages import building
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.system.services import Enable
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Remark


@frozen
class Start(Action):
    """Drains the node if it runs, and starts it. If it does not join, verifying finds why."""

    mends: bool = True
    """Whether to check the environment in use, and mend it, should the start fail."""

    def run(self, ledger: Ledger) -> Remark | None:
        with suppress(HostError):
            Enable([layout.SERVICE], "restart").run(ledger)
            return None
        if self.mends and (mended := building.mend(ledger)):
            Start(mends=False).run(ledger)
            return Remark(mended)
        return None
