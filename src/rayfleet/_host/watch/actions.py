"""The actions that set up the watcher."""

from __future__ import annotations

import zlib
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import field

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, programs
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Call


@frozen
class InstallWatcher(Action):
    packed: str = field(repr=False)
    """Its archive, compressed and in Base64."""

    def run(self, ledger: Ledger) -> None:
        ledger.claim(layout.WATCH_CODE)
        disk.write(layout.WATCH_CODE, zlib.decompress(b64decode(self.packed)), 0o644)


@frozen
class CheckReceivers(Action):
    """Fails if Apprise cannot use one of these URLs. It sends nothing."""

    urls: Sequence[str] = field(repr=False)

    def run(self, ledger: Ledger) -> None:
        python, call = f"{layout.CURRENT}/bin/python", FindUnusable(self.urls)
        if places := programs.run_under(python, call, env=programs.CLEAN_ENVIRONMENT):
            raise HostError(f"Apprise cannot use the entry {places[0]} of ray_notify")


@frozen
class FindUnusable(Call[Sequence[int]]):
    """Answers with places in the list, from 1, since a URL is a secret."""

    urls: Sequence[str] = field(repr=False)

    def run(self) -> Sequence[int]:
        from apprise import Apprise

        return [place for place, url in enumerate(self.urls, 1) if not Apprise().add(url)]
