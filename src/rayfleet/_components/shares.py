"""The proof that `ray_shared_paths` are shared: the head marks each, and all nodes read that."""

import secrets
from collections.abc import Iterator

from rayfleet import _layout as layout
from rayfleet._components.context import Context
from rayfleet._findings import Code, Finding
from rayfleet._rollout.actions import Mark, Prove
from rayfleet._rollout.values import Change, Stage


def check(context: Context) -> Iterator[Finding]:
    for placed in context.placements.values():
        for path, found in placed.host.shares.items():
            if found["fault"]:
                message = f"cannot reach {path}, which ray_shared_paths names"
                hint = "Mount it there. rayfleet does not make it, since it would not be shared."
                yield Finding(
                    Code.FOLDER_MISSING, placed.name, message, hint, evidence=(found["fault"],)
                )


def changes(context: Context) -> Iterator[Change]:
    """A marker that all can still read spares the proof. A new host may have a mere copy of it."""
    fleet, head = context.fleet, context.head
    hosts = [placed.host for placed in context.placements.values()]
    for path in fleet.settings.shared_paths:
        seen = {host.shares[path]["marker"] for host in (head, *hosts) if path in host.shares}
        if len(seen) == 1 and all(seen) and all(host.has_our_service for host in hosts):
            continue
        marker, text = layout.marker(path, fleet.settings.name), secrets.token_hex(8)
        spec = fleet.nodes.get(head.name)  # which the role for workers does not declare
        mark = Mark(marker, text, spec.uid if spec else None, spec.service_groups if spec else ())
        yield Change(head.name, f"leave a marker in {path}", [mark], Stage.ISSUE)
        for name, placed in context.placements.items():
            prove = Prove(marker, text, placed.node.uid, placed.node.service_groups)
            yield Change(name, f"prove that {path} is shared and writable", [prove], Stage.ADMIT)
