"""The parts of the apps' actions that need Ray, and so run under the cluster's Python."""

from __future__ import annotations

import os
import time
from typing import Any

from rayfleet._host.apps import catching_up, installed, shelf
from rayfleet._host.apps.app_state import AppState
from rayfleet._host.apps.serve_api import Serve
from rayfleet._host.frozen import frozen
from rayfleet._host.in_ray import gcs
from rayfleet._host.wire.apps import ServeState
from rayfleet._host.wire.messages import Call

_DELETING = 120  # seconds that replicas get to end, before the run goes on without waiting


def connect() -> Any:
    return gcs.connect(os.environ["RAY_ADDRESS"])


@frozen
class Retire(Call[None]):
    name: str

    def run(self) -> None:
        client, spec = connect(), installed.spec(self.name)
        if spec and spec.serve:
            serve, deadline = Serve(spec.serve), time.monotonic() + _DELETING
            serve.put(self.name, None)
            # Replicas finish their requests first, and need their copies for that.
            while self.name in serve.look()["applications"] and time.monotonic() < deadline:
                time.sleep(0.5)
        shelf.offer(client, self.name, ())
        AppState(self.name, client).clear()


@frozen
class Shelve(Call[None]):
    name: str

    def run(self) -> None:
        client, spec = connect(), installed.spec(self.name)
        wanted = list(spec.copies) if spec else []
        if state := AppState(self.name, client).recall(ServeState):
            wanted += state.good.copies
        shelf.offer(client, self.name, wanted)


@frozen
class Announce(Call[None]):
    def run(self) -> None:
        catching_up.compare_with_the_heads(connect())
