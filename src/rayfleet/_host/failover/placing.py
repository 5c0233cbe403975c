"""Keeps actors, and so submitted jobs, off the node `(head)`, which ends with each handover.

That node offers nothing, but Ray puts an actor that asks for nothing on any node at random.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rayfleet._host.system import disk
from rayfleet._host.wire import layout

LABEL, VALUE = "rayfleet/head", "true"
NOT_THE_HEAD = {LABEL: f"!{VALUE}"}
IMPLICIT = "node:__internal_implicit_resource_"
"""Every node, `(head)` too, has one of each resource whose name begins so."""


def off_the_head(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options to add to an actor's: none if it says what it needs, or where to run."""
    if _asks_for_nothing(options) and may_run_anywhere(options) and disk.exists(layout.HEADS):
        return {"label_selector": dict(NOT_THE_HEAD)}
    return {}


def _asks_for_nothing(options: Mapping[str, Any]) -> bool:
    resources = [name for name in options.get("resources") or {} if not name.startswith(IMPLICIT)]
    wishes = [options.get(name) for name in ("num_gpus", "memory", "label_selector")]
    return options.get("num_cpus") == 0 and not resources and not any(wishes)


def may_run_anywhere(options: Mapping[str, Any]) -> bool:
    """Whether work is bound to no node or placement group. A node that it prefers is no bond."""
    strategy = options.get("scheduling_strategy") or ""
    return isinstance(strategy, str) or getattr(strategy, "soft", None) is True
