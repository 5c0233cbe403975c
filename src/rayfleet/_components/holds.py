"""Hosts that `ray_hold` keeps out of the cluster. Nothing else on them is changed meanwhile."""

from collections.abc import Iterator

from rayfleet import _layout as layout
from rayfleet._plan import stored
from rayfleet._plan.entries import Entry
from rayfleet._plan.observed import Host
from rayfleet._rollout.actions import Disable, Write
from rayfleet._rollout.values import Change, Stage


def changes(host: Host, reason: str) -> Iterator[Change]:
    note, unit = Entry(layout.HOLD, content=stored.to_json(reason=reason)), host.unit()
    if host.has_our_service and (unit.enabled or not unit.stopped or not note.holds_on(host)):
        actions = [Write([note]), Disable([layout.SERVICE])]
        yield Change(host.name, f"on hold: {reason}", actions, Stage.LEAVE)
