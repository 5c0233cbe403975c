"""Whether the cluster has room for the replicas that Serve wants to start."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from rayfleet._host.frozen import frozen
from rayfleet._host.in_ray import gcs

PATIENCE = 5  # seconds that a replica may wait for resources before that counts


@frozen
class Resources:
    """What work waits for, and what the nodes have in all."""

    unmet: Sequence[Mapping[str, float]]
    has_waiting_groups: bool
    offers: Sequence[Mapping[str, float]]


def read_resources(client: Any) -> Resources:
    from ray.core.generated.autoscaler_pb2 import NodeStatus

    state = gcs.scheduler_state(client, 30)
    return Resources(
        unmet=[dict(demand.request.resources_bundle) for demand in state.pending_resource_requests],
        has_waiting_groups=bool(state.pending_gang_resource_requests),
        offers=[dict(n.total_resources) for n in state.node_states if n.status != NodeStatus.DEAD],
    )


class Capacity:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._waiting: dict[str, float] = {}

    def look(self, deployments: Mapping[str, Any]) -> tuple[list[str], str | None]:
        """The deployments that wait for room, and the words for one that no host could hold."""
        seen, now = read_resources(self._client), time.monotonic()
        self._waiting = {
            name: self._waiting.get(name, now)
            for name, deployment in deployments.items()
            if _has_unplaced(deployment)
            and (
                any(_needs(deployment).items() <= demand.items() for demand in seen.unmet)
                or seen.has_waiting_groups
            )
        }
        crowded = [name for name, since in self._waiting.items() if now > since + PATIENCE]
        for name in crowded:
            needs = _needs(deployments[name]).items()
            if not any(all(offer.get(key, 0) >= n for key, n in needs) for offer in seen.offers):
                asks = ", ".join(f"{key}: {n:g}" for key, n in sorted(needs))
                return crowded, f"the deployment {name} asks for {asks}, which no host offers"
        return crowded, None


def _has_unplaced(deployment: Mapping[str, Any]) -> bool:
    return any(r["state"] == "STARTING" and not r.get("node_id") for r in deployment["replicas"])


def _needs(deployment: Mapping[str, Any]) -> dict[str, float]:
    return {key: amount for key, amount in deployment["required_resources"].items() if amount}
