"""Gets the list of wanted hosts from a head's disk to the GCS, where a joining node looks."""

from __future__ import annotations

from typing import Any, Optional

from rayfleet._host.frozen import frozen
from rayfleet._host.in_ray import gcs
from rayfleet._host.system import disk, network, programs
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Call, Remark
from rayfleet._host.wire.records import Membership, Record

_KEY, _NAMESPACE = b"membership", b"rayfleet-membership"
_SECONDS = 20


def on_disk() -> Membership | None:
    return Membership.read(disk.read_text(layout.MEMBERSHIP))


def published(client: Any) -> Membership:
    stored = client.internal_kv_get(_KEY, _NAMESPACE, 3) or b""
    return Membership.read(stored.decode(errors="replace")) or Membership()


def publish(client: Any, membership: Membership) -> None:
    client.internal_kv_put(_KEY, membership.to_json().encode(), True, _NAMESPACE, 3)


def publish_if_newer(client: Any) -> None:
    """Gives the GCS this host's membership, unless another head has given it a later one."""
    ours = on_disk()
    if ours and ours.serial > published(client).serial:
        publish(client, ours)


@frozen
class Publish(Action):
    """Gives the GCS the list now. If no GCS runs, a head's supervisor does so when one starts."""

    membership: Membership

    def run(self, ledger: Ledger) -> Remark | None:
        node = Record.read(disk.read_text(layout.RECORD))
        if not node or network.knock(node.head_ip, node.head_port).answer != "open":
            return None
        options = {"env": programs.CLEAN_ENVIRONMENT, **programs.AS_SERVICE}
        call = _PublishInRay(node.head_address, self.membership)
        try:
            python = f"{layout.CURRENT}/bin/python"
            failure = programs.run_under(python, call, timeout=_SECONDS, **options)
        except programs.HostError as error:
            failure = str(error)[-200:]
        if failure:  # which must not stop a run that may be the cure for it
            return Remark(f"the GCS gets the list of hosts later, not now: {failure}")
        return None


@frozen
class _PublishInRay(Call[Optional[str]]):
    """The part of `Publish` that needs Ray. It answers with why it failed, if it did."""

    address: str
    membership: Membership

    def run(self) -> str | None:
        try:
            publish(gcs.connect(self.address), self.membership)
        except Exception as error:
            return f"{type(error).__name__}: {error}"[:200]
        return None
