"""Reads a live cluster and prints plain data. Runs on the head, under the cluster's Python.

It asks the GCS through the classes behind `ray.nodes()` and `ray.cluster_resources()`. Unlike
`ray.init()`, they create no job and cannot start a Ray of their own.
"""

from __future__ import annotations

import json
import os
import platform
import sys
import time
from pathlib import Path
from typing import Any

PROBE_NAMESPACE = "_ray_internal_rayfleet"
OBJECT_BYTES = 1 << 20  # too large to travel inside a reply, so it crosses the object managers


def read(address: str) -> dict[str, Any]:
    import ray
    from ray._private.state import GlobalState
    from ray._raylet import GcsClient, GcsClientOptions

    client = GcsClient(address=address)
    state = GlobalState()
    state._initialize_global_state(
        GcsClientOptions.create(
            address,
            client.cluster_id.hex(),
            allow_cluster_id_nil=False,
            fetch_cluster_id_if_nil=False,
        )
    )
    accessor = state._connect_and_get_accessor()
    return {
        "ray_version": ray.__version__,
        "python_version": platform.python_version(),
        "nodes": _nodes(client, state),
        "totals": state.cluster_resources(),
        "waiting": _waiting_work(client, accessor) + _waiting_groups(accessor),
        "jobs": _jobs(client, accessor),
    }


def _nodes(client: Any, state: Any) -> list[dict[str, Any]]:
    """Oldest first."""
    started = {key.hex(): node.start_time_ms for key, node in client.get_all_node_info(5).items()}
    available, draining = state.available_resources_per_node(), state.get_draining_nodes()
    return [
        {
            "id": node["NodeID"],
            "name": node["NodeName"],
            "address": node["NodeManagerAddress"],
            "alive": node["Alive"],
            "resources": node.get("Resources") or {},
            "labels": node.get("Labels") or {},
            "available": available.get(node["NodeID"]),
            "draining": node["NodeID"] in draining,
            "death": node.get("DeathReasonMessage") or "",
        }
        for node in sorted(state.node_table(), key=lambda node: started.get(node["NodeID"], 1e18))
    ]


def _actors(accessor: Any, state: str) -> list[Any]:
    from ray.core.generated.gcs_pb2 import ActorTableData

    return list(map(ActorTableData.FromString, accessor.get_actor_table(None, state)))


def _selector(constraints: Any) -> dict[str, str]:
    from ray.core.generated.common_pb2 import LABEL_OPERATOR_NOT_IN

    return {
        rule.label_key: "!" * (rule.operator == LABEL_OPERATOR_NOT_IN)
        + f"in({','.join(sorted(rule.label_values))})"
        for rule in constraints
    }


def _waiting_work(client: Any, accessor: Any) -> list[dict[str, Any]]:
    """The scheduler's unmet demands, split into the actors that it can name, and tasks."""
    from ray.core.generated.autoscaler_pb2 import GetClusterResourceStateReply

    reply = GetClusterResourceStateReply.FromString(client.get_cluster_resource_state(timeout_s=5))
    actors = _actors(accessor, "PENDING_CREATION") + _actors(accessor, "RESTARTING")
    waiting = []
    for demand in reply.cluster_resource_state.pending_resource_requests:
        needs, selectors = dict(demand.request.resources_bundle), demand.request.label_selectors
        labels = _selector(selectors[0].label_constraints) if selectors else {}
        matching = [actor for actor in actors if _asks_for(actor, needs, labels)][: demand.count]
        actors = [actor for actor in actors if actor not in matching]
        names = [actor.class_name for actor in matching]
        counts = {("actor", name): names.count(name) for name in set(names)}
        counts["task", ""] = demand.count - len(names)
        waiting += [
            {"kind": kind, "name": name, "count": count, "bundles": [[needs, labels]]}
            for (kind, name), count in sorted(counts.items())
            if count
        ]
    return waiting


def _asks_for(actor: Any, needs: dict[str, float], labels: dict[str, str]) -> bool:
    # An actor that asks for nothing needs a CPU to be placed, and holds none.
    held = dict(actor.required_resources)
    return needs in (held, {"CPU": 1, **held}) and set(actor.label_selector) == set(labels)


def _waiting_groups(accessor: Any) -> list[dict[str, Any]]:
    from ray.core.generated.common_pb2 import PlacementStrategy
    from ray.core.generated.gcs_pb2 import PlacementGroupTableData as Group

    return [
        {
            "kind": "placement group",
            "name": group.name,
            "count": 1,
            "bundles": [[dict(b.unit_resources), dict(b.label_selector)] for b in group.bundles],
            "strategy": PlacementStrategy.Name(group.strategy),
        }
        for group in map(Group.FromString, accessor.get_placement_group_table())
        if group.state in (Group.PENDING, Group.RESCHEDULING)
    ]


def _jobs(client: Any, accessor: Any) -> list[str]:
    """Drivers and submitted jobs that a restart would end. Our apps come back by themselves."""
    table = client.get_all_job_info(
        skip_submission_job_info_field=True, skip_is_running_tasks_field=True, timeout=5
    )
    drivers = [
        f"{job.job_id.hex()} on {job.driver_address.ip_address}"
        for job in table.values()
        if not job.is_dead
        and not job.config.ray_namespace.startswith("_ray_internal_")
        and "job_submission_id" not in job.config.metadata
        and not _is_app(job)
    ]
    prefix = "_ray_internal_job_actor_"
    names = [actor.name for actor in _actors(accessor, "ALIVE")]
    return drivers + [name[len(prefix) :] for name in names if name.startswith(prefix)]


def _is_app(job: Any) -> bool:
    cgroup = Path(f"/proc/{job.driver_pid}/cgroup")
    here = os.environ["RAY_ADDRESS"].startswith(f"{job.driver_address.ip_address}:")
    return here and cgroup.exists() and "/ray-app-" in cgroup.read_text()


def exercise(address: str, nodes: dict[str, str], seconds: float) -> dict[str, str]:
    """Run a task on each node and fetch an object from it. Returns what failed, by node."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ray.init(address, namespace=PROBE_NAMESPACE, log_to_driver=False, logging_level="ERROR")
    # Asking for no CPU, it runs on a node whose CPUs are all held.
    task = ray.remote(num_cpus=0, max_retries=0, num_returns=2)(lambda: (0, bytes(OBJECT_BYTES)))
    results = {
        name: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(id_, False)).remote()
        for name, id_ in nodes.items()
    }
    ray.wait([data for _, data in results.values()], num_returns=len(nodes), timeout=seconds)
    failures = {}
    for name, (done, data) in results.items():
        if problem := _fetch(done):
            failures[name] = f"a task did not run there: {problem}"
        elif problem := _fetch(data):
            failures[name] = f"an object did not get from there to the head: {problem}"
    return failures


def _fetch(reference: Any) -> str | None:
    import ray

    try:
        if not ray.wait([reference], timeout=0.01)[0]:
            return "no answer in time"
        ray.get(reference, timeout=5)
    except ray.exceptions.RayError as error:
        return str(error).strip().splitlines()[0][:200]
    return None


def main() -> None:
    request, address = json.load(sys.stdin), os.environ["RAY_ADDRESS"]
    try:
        result = read(address)
        alive = {node["name"]: node["id"] for node in result["nodes"] if node["alive"]}
        # Work is sent only once all that are to be probed are there, or it is the last chance.
        wanted = {name: alive[name] for name in request["probe"] if name in alive}
        if wanted and (request["last_try"] or len(wanted) == len(request["probe"])):
            result["probe_failures"] = exercise(address, wanted, request["probe_seconds"])
    except Exception as error:
        result = {"error": f"{type(error).__name__}: {error}"}
    print("\n" + json.dumps({**result, "time": time.time()}), flush=True)
    os._exit(0)  # Ray's client threads take their time to end


if __name__ == "__main__":
    main()
