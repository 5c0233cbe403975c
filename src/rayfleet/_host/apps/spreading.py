"""Has Serve's controller spread each deployment's replicas over hosts.

Serve asks Ray to spread them, but Ray does not know which of them belong together, and takes a
leader's two nodes for two machines. All replicas could then be lost with one host.
`packages.startup` calls `extend_scheduler` with the module of Serve's that this wraps a part of.
"""

from __future__ import annotations

import functools
import random
from collections import Counter
from collections.abc import Iterable
from typing import Any

from rayfleet._host.failover import placing
from rayfleet._host.packages import pinning

# Ray puts an actor that asks for nothing on any node at random, whichever node it wishes for.
_NEXT_TO_NOTHING = {f"{placing.IMPLICIT}rayfleet": 0.0001}


def extend_scheduler(module: Any) -> None:
    scheduler = module.DeploymentScheduler
    start, choose_to_stop = scheduler._schedule_replica, scheduler._get_replicas_to_stop

    @functools.wraps(start)
    def start_spread(self: Any, scheduling_request: Any, **options: Any) -> Any:
        if options == {"default_scheduling_strategy": "SPREAD"}:
            options["target_node_id"] = node = _emptiest_node(self, scheduling_request)
            if node and not any(scheduling_request.requested_resources.values()):
                actor = scheduling_request.actor_options
                scheduling_request.actor_options = {**actor, "resources": dict(_NEXT_TO_NOTHING)}
        return start(self, scheduling_request, **options)

    @functools.wraps(choose_to_stop)
    def stop_spread(self: Any, deployment: Any, *arguments: Any, **options: Any) -> Any:
        chosen = choose_to_stop(self, deployment, *arguments, **options)
        is_gang = self._deployments[deployment].is_gang
        return chosen if is_gang else _leaving_two_hosts(self, deployment, chosen)

    scheduler._schedule_replica, scheduler._get_replicas_to_stop = start_spread, stop_spread


def _emptiest_node(scheduler: Any, request: Any) -> str | None:
    """A node with room whose host has the fewest of these replicas. Ray takes it as a wish."""
    if request.placement_group_bundles or request.gang_placement_group:
        return None
    deployment = request.replica_id.deployment_id
    starting = scheduler._launching_replicas[deployment].values()
    taken = [
        *scheduler._running_replicas[deployment].values(),
        *(replica.target_node_id for replica in starting),
    ]
    replicas_on = Counter(_host_of(scheduler, node) for node in taken)
    nodes = list(_nodes_with_room(scheduler, request))
    random.shuffle(nodes)  # or every deployment would begin on the same host
    return min(nodes, key=lambda node: replicas_on[_host_of(scheduler, node)], default=None)


def _nodes_with_room(scheduler: Any, request: Any) -> Iterable[str]:
    from ray.serve._private import deployment_scheduler as serve

    known = scheduler._cluster_node_info_cache
    options = {
        **request.actor_options,
        **pinning.changed_options(request.actor_options, "ServeReplica"),
    }
    selector = {**(options.get("label_selector") or {}), **placing.NOT_THE_HEAD}
    free = known.get_available_resources_per_node()
    for node in known.get_active_node_ids():
        has_room = serve.AvailableNodeResources(free.get(node, {})).can_fit
        fits = serve.node_labels_match_selector(known.get_node_labels(node), selector)
        if fits and has_room(request.requested_resources):
            yield node


def _leaving_two_hosts(scheduler: Any, deployment: Any, to_stop: set[Any]) -> set[Any]:
    """Serve scales down by emptying whole nodes. This spares one replica if only one would stay."""
    running = scheduler._running_replicas[deployment]
    hosts = {replica: _host_of(scheduler, node) for replica, node in running.items()}
    staying = [replica for replica in hosts if replica not in to_stop]
    if len(staying) > 1 and len({hosts[replica] for replica in staying}) == 1:
        for replica, host in hosts.items():
            if host != hosts[staying[0]]:
                return to_stop - {replica} | {staying[-1]}
    return to_stop


def _host_of(scheduler: Any, node: str | None) -> str | None:
    labels = scheduler._cluster_node_info_cache.get_node_labels(node)
    return labels.get(pinning.HOST_LABEL) or node
