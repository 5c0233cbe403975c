"""Reads a live cluster and prints plain data. Runs on the head, under the cluster's Python.

It asks the GCS through the classes behind `ray.nodes()` and `ray.cluster_resources()`. Unlike
`ray.init()`, they create no job and cannot start a Ray of their own.
"""

from __future__ import annotations

import gc
import json
import os
import platform
import re
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

PROBE_NAMESPACE = "_ray_internal_rayfleet"
JOB_ACTOR = "_ray_internal_job_actor_"
JOB_INFO = "_ray_internal_job_info_"
OBJECT_BYTES = 1 << 20  # too large to travel inside a reply, so it crosses the object managers


def read(address: str, request: dict[str, Any]) -> dict[str, Any]:
    import ray
    from ray._private.state import GlobalState
    from ray._raylet import GcsClient, GcsClientOptions
    from ray.core.generated.autoscaler_pb2 import GetClusterResourceStateReply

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
    reply = GetClusterResourceStateReply.FromString(client.get_cluster_resource_state(timeout_s=5))
    names = request["names"]
    scheduler, notes = reply.cluster_resource_state, _stored(client, names["NOTES"])
    # Who holds a resource is told of a node that waits to shrink.
    wants_work = request["work"] or any(note.get("shrinking") for note in notes.values())
    nodes = _nodes(client, state, scheduler)
    head_nodes = {node["id"] for node in nodes if node["name"] == names["HEAD_NODE"]}
    return {
        "ray_version": ray.__version__,
        "python_version": platform.python_version(),
        "nodes": nodes,
        "notes": notes,
        "app_notes": _stored(client, names["APP_NOTES"]),
        "totals": state.cluster_resources(),
        "waiting": _waiting_work(scheduler, accessor) + _waiting_groups(accessor),
        **(_work(client, accessor, head_nodes, names) if wants_work else {}),
    }


def _stored(client: Any, namespace: str, prefix: str = "") -> dict[str, Any]:
    """The JSON under these keys of the head's key-value store."""
    keys = client.internal_kv_keys(prefix.encode(), namespace.encode(), timeout=5)
    values = client.internal_kv_multi_get(keys, namespace.encode(), timeout=5) if keys else {}
    return {key.decode()[len(prefix) :]: json.loads(value) for key, value in values.items()}


def _nodes(client: Any, state: Any, scheduler: Any) -> list[dict[str, Any]]:
    """Oldest first, with the scheduler's totals: a node's record keeps those of its start."""
    from ray.core.generated.autoscaler_pb2 import NodeStatus

    started = {key.hex(): node.start_time_ms for key, node in client.get_all_node_info(5).items()}
    available, draining = state.available_resources_per_node(), state.get_draining_nodes()
    totals = state.total_resources_per_node()
    idle = {node.node_id.hex() for node in scheduler.node_states if node.status == NodeStatus.IDLE}
    return [
        {
            "id": node["NodeID"],
            "name": node["NodeName"],
            "address": node["NodeManagerAddress"],
            "alive": node["Alive"],
            "resources": totals.get(node["NodeID"]) or node.get("Resources") or {},
            "labels": node.get("Labels") or {},
            "available": available.get(node["NodeID"]),
            "draining": node["NodeID"] in draining,
            "age": max(0, time.time() - started.get(node["NodeID"], 1e18) / 1000),
            "idle": node["NodeID"] in idle,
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


def _waiting_work(scheduler: Any, accessor: Any) -> list[dict[str, Any]]:
    demands = []
    for demand in scheduler.pending_resource_requests:
        needs, selectors = dict(demand.request.resources_bundle), demand.request.label_selectors
        labels = _selector(selectors[0].label_constraints) if selectors else {}
        demands.append((needs, labels, demand.count))
    actors = [*_actors(accessor, "PENDING_CREATION"), *_actors(accessor, "RESTARTING")]
    return split_demands(demands, actors)


def split_demands(
    demands: list[tuple[dict[str, float], dict[str, str], int]], unplaced: list[Any]
) -> list[dict[str, Any]]:
    """The scheduler's unmet demands, split into the actors that it can name, and tasks."""
    classes = defaultdict(list)
    for actor in reversed(unplaced):
        shape = frozenset(actor.required_resources.items()), frozenset(actor.label_selector)
        classes[shape].append(actor.class_name)
    waiting = []
    for needs, labels, total in demands:
        exact = frozenset(needs.items())
        found: list[str] = []
        # An actor that asks for no CPU needs one to be placed, and holds none.
        for held in (exact, exact - {("CPU", 1)}):
            names = classes[held, frozenset(labels)]
            found += [names.pop() for _ in range(min(len(names), total - len(found)))]
        counts = [("actor", *pair) for pair in sorted(Counter(found).items())]
        waiting += [
            {"kind": kind, "name": name, "count": count, "bundles": [[needs, labels]]}
            for kind, name, count in [*counts, ("task", "", total - len(found))]
            if count
        ]
    return waiting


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


def _work(
    client: Any, accessor: Any, head_nodes: set[str], names: dict[str, str]
) -> dict[str, Any]:
    actors = _actors(accessor, "ALIVE")
    # A submitted job has no actor yet while it is pending. Its driver runs beside that actor.
    submitted: dict[str, dict[str, Any]] = {
        name: {"address": None}
        for name, job in _stored(client, "job", JOB_INFO).items()
        if job["status"] == "PENDING"
    }
    for actor in (actor for actor in actors if actor.name.startswith(JOB_ACTOR)):
        submitted[actor.name[len(JOB_ACTOR) :]] = {
            "address": actor.address.ip_address,
            "on_head_node": actor.address.node_id.hex() in head_nodes,
        }
    jobs = [{"name": name, **place} for name, place in submitted.items()]
    table = client.get_all_job_info(
        skip_submission_job_info_field=True, skip_is_running_tasks_field=True, timeout=5
    )
    running = [job for job in table.values() if not job.is_dead]
    returning = [*_actors(accessor, "RESTARTING"), *_actors(accessor, "PENDING_CREATION")]
    return {
        "jobs": _drivers(running, names["APP_MARK"]) + jobs,
        "actors": [_actor(a) for a in actors if not a.name.startswith("_ray_internal_")],
        "copies_in_use": _copies_in_use(running, [*actors, *returning], names["COPIES"]),
    }


def _copies_in_use(jobs: list[Any], actors: list[Any], root: str) -> dict[str, bool]:
    """For each, whether what uses it would outlive its app."""
    users = [(job.config.runtime_env_info.serialized_runtime_env, False) for job in jobs]
    users += [
        (a.serialized_runtime_env, a.is_detached and not a.name.startswith("SERVE_"))
        for a in actors
    ]
    pattern = re.compile(rf"{root}/([\w-]+/[\w-]+)")
    lasting_last = sorted(set(users), key=lambda user: user[1])
    return {copy: lasts for env, lasts in lasting_last for copy in pattern.findall(env)}


def _actor(actor: Any) -> dict[str, Any]:
    return {
        "name": actor.name,
        "class_name": actor.class_name,
        "module": actor.function_descriptor.python_function_descriptor.module_name,
        "node": actor.address.node_id.hex(),
        "owner": None if actor.is_detached else actor.owner_address.node_id.hex(),
        "restarts": actor.max_restarts < 0 or actor.num_restarts < actor.max_restarts,
        "resources": dict(actor.required_resources),
    }


def _drivers(jobs: list[Any], app_mark: str) -> list[dict[str, Any]]:
    """Those that users started by hand. Our apps come back by themselves."""
    return [
        {"name": job.job_id.hex(), "address": job.driver_address.ip_address}
        for job in jobs
        if app_mark not in job.config.metadata
        and not job.config.ray_namespace.startswith("_ray_internal_")
        and "job_submission_id" not in job.config.metadata
        and not _is_app(job)
    ]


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
    gc.disable()  # this process is brief, and importing Ray is most of it
    request, address = json.load(sys.stdin), os.environ["RAY_ADDRESS"]
    try:
        result = read(address, request)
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
