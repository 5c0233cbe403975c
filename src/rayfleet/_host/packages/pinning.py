"""Gives each job, task and actor its edition, and keeps it on the hosts that have that.

`startup` calls each `extend_*` function with the module of Ray's that it wraps a part of.
"""

from __future__ import annotations

import functools
import os
import sys
import time
from typing import Any

from rayfleet._host.failover.placing import may_run_anywhere, off_the_head
from rayfleet._host.packages import choosing, submitting
from rayfleet._host.wire.editions import DEFAULT, KEY, VARIABLE, name_of

HOST_LABEL = "rayfleet/host"
_NODE_LABEL = "ray.io/node-id"
_SECONDS_TO_KEEP = 5
# They serve all apps on all hosts, whichever job has started them.
_SERVE_ITSELF = ("ServeController", "ProxyActor")
_chosen: dict[str, str] = {}


def extend_drivers(worker: Any) -> None:
    connect = worker.connect

    @functools.wraps(connect)
    def connect_pinned(*arguments: Any, **options: Any) -> Any:
        is_rays_own = (options.get("namespace") or "").startswith("_ray_internal_")
        if options.get("mode") == worker.SCRIPT_MODE and not is_rays_own:
            config = options["job_config"]
            edition = choosing.of_driver(sys.prefix, config.runtime_env.get(KEY))
            config.set_runtime_env({**config.runtime_env, KEY: edition})
            config.metadata = submitting.signed(config.metadata)
            os.environ[VARIABLE] = edition
        return connect(*arguments, **options)

    worker.connect = connect_pinned


def extend_client_sessions(proxier: Any) -> None:
    """Starts the server of each Ray Client session, which unpickles its code, on an edition."""
    start = proxier.ProxyManager.start_specific_server

    @functools.wraps(start)
    def start_pinned(self: Any, client_id: str, job_config: Any) -> Any:
        edition = choosing.resolve(job_config.runtime_env.get(KEY) or DEFAULT)
        job_config.set_runtime_env({**job_config.runtime_env, KEY: edition})
        return start(self, client_id, job_config)

    proxier.ProxyManager.start_specific_server = start_pinned


def extend_tasks(remote_function: Any) -> None:
    submit = remote_function.RemoteFunction._remote

    @functools.wraps(submit)
    def submit_pinned(self: Any, *arguments: Any, **options: Any) -> Any:
        changed = changed_options(options)
        if "runtime_env" in changed:
            parsed = remote_function.parse_runtime_env_for_task_or_actor(changed["runtime_env"])
            serialized = remote_function.get_runtime_env_info(parsed, serialize=True)
            changed["serialized_runtime_env_info"] = serialized
        return submit(self, *arguments, **{**options, **changed})

    remote_function.RemoteFunction._remote = submit_pinned


def extend_actors(actor: Any) -> None:
    create = actor.ActorClass._remote

    @functools.wraps(create)
    def create_pinned(self: Any, *arguments: Any, **options: Any) -> Any:
        changed = changed_options(options, self.__ray_metadata__.class_name)
        if "runtime_env" in changed:
            changed["runtime_env"] = actor.parse_runtime_env_for_task_or_actor(
                changed["runtime_env"]
            )
        changed |= off_the_head({**options, **changed})
        return create(self, *arguments, **{**options, **changed})

    actor.ActorClass._remote = create_pinned


def extend_placement_groups(module: Any) -> None:
    reserve = module.placement_group

    @functools.wraps(reserve)
    def reserve_pinned(bundles: Any, *arguments: Any, **options: Any) -> Any:
        if (name := name_of(os.environ.get(VARIABLE, DEFAULT))) != DEFAULT:
            given = options.get("bundle_label_selector") or [{} for _ in bundles]
            options["bundle_label_selector"] = [{**_hosts_of(name), **one} for one in given]
        return reserve(bundles, *arguments, **options)

    module.placement_group = reserve_pinned


def changed_options(options: dict[str, Any], class_name: str = "") -> dict[str, Any]:
    """The options of a task or an actor that must be other than given. Mostly there are none."""
    own, runtime_env = os.environ.get(VARIABLE), options.get("runtime_env")
    asked = runtime_env.get(KEY) if runtime_env else None
    if class_name in _SERVE_ITSELF:
        asked = DEFAULT if own and name_of(own) != DEFAULT else None
    elif own is None and (runtime_env or class_name.startswith("ServeReplica")):
        asked = asked or DEFAULT  # Ray's dashboard starts a job, or Serve a replica
    changed: dict[str, Any] = {}
    if asked:
        changed["runtime_env"] = {**(runtime_env or {}), KEY: _edition(asked, own)}
    name = name_of(asked or own or DEFAULT)
    if name != DEFAULT and may_run_anywhere(options):
        selector = dict(options.get("label_selector") or {})
        if class_name == "JobSupervisor":  # Ray would have it on the head
            selector.pop(_NODE_LABEL, None)
        changed["label_selector"] = {**_hosts_of(name), **selector}
    return changed


def _edition(asked: Any, own: str | None) -> str:
    """What a name stands for. A job's process keeps its first answer; Ray's daemons ask anew."""
    if own is None or not isinstance(asked, str):
        return choosing.resolve(asked)
    if asked == name_of(own):
        return own
    if asked not in _chosen:
        _chosen[asked] = choosing.resolve(asked)
    return _chosen[asked]


def _hosts_of(name: str) -> dict[str, str]:
    """A label selector. Asking for the resource itself would make an actor hold a CPU."""
    return {HOST_LABEL: f"in({_offering(name, time.monotonic() // _SECONDS_TO_KEEP)})"}


@functools.lru_cache(maxsize=64)
def _offering(name: str, _period: float) -> str:
    import ray
    from ray._private.state import total_resources_per_node

    from rayfleet._host import offers

    resource, totals = offers.resource("env", name), total_resources_per_node()
    nodes = [node for node in ray.nodes() if totals.get(node["NodeID"], {}).get(resource)]
    if not nodes:
        raise RuntimeError(f"No node that is up has the environment {name}; `ray-verify` says why.")
    return ",".join(sorted({node["NodeName"] for node in nodes}))
