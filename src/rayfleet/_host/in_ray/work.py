"""The jobs and the actors that run, which an outage may end."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from rayfleet._host.frozen import frozen
from rayfleet._host.in_ray import gcs
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.cluster import Actor, Job, Node
from rayfleet._host.wire.editions import KEY

JOB_ACTOR = "_ray_internal_job_actor_"
JOB_INFO = "_ray_internal_job_info_"
LISTING_SECONDS = 30  # Ray lists every driver that has ever run, and none can be deleted


@frozen
class Running:
    jobs: Sequence[Job] = ()
    actors: Sequence[Actor] = ()
    runtime_envs: Mapping[str, bool] = field(default_factory=dict)
    """Each that is in use, as JSON, and whether a user of it would outlive its app."""
    editions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Each that is in use, with the users' jobs and actors on it."""


def running(client: Any, tables: Any, head_nodes: Sequence[Node]) -> Running:
    actors = gcs.actors(tables, "ALIVE")
    returning = gcs.actors(tables, "RESTARTING", "PENDING_CREATION", "DEPENDENCIES_UNREADY")
    every_job = client.get_all_job_info(
        skip_submission_job_info_field=True,
        skip_is_running_tasks_field=True,
        timeout=LISTING_SECONDS,
    )
    jobs = [job for job in every_job.values() if not job.is_dead]
    apps = {job.job_id: name for job in jobs if (name := _app_of(job))}
    by_hand = [job for job in jobs if job.job_id not in apps]
    of_users = [actor for actor in actors if not actor.name.startswith("_ray_internal_")]
    return Running(
        jobs=[*_drivers(by_hand), *_submitted(client, actors, returning, head_nodes)],
        actors=[replace(_actor(actor), app=apps.get(actor.job_id)) for actor in of_users],
        runtime_envs=_runtime_envs(jobs, [*actors, *returning]),
        editions=_editions(jobs, [*actors, *returning]),
    )


def _submitted(
    client: Any, actors: list[Any], coming: list[Any], head_nodes: Sequence[Node]
) -> list[Job]:
    """Each submitted job that has not ended has an actor, so ended jobs' records are not read."""
    commands = {}
    for actor in (*coming, *actors):
        if actor.name.startswith(JOB_ACTOR):
            name = actor.name.removeprefix(JOB_ACTOR)
            record = client.internal_kv_get(f"{JOB_INFO}{name}".encode(), b"job", 5)
            commands[name] = json.loads(record)["entrypoint"] if record else ""
    jobs = {name: Job(name, None, command=command) for name, command in commands.items()}
    head_ids = {node.id for node in head_nodes}
    for actor in actors:
        if actor.name.startswith(JOB_ACTOR):
            name, place = actor.name.removeprefix(JOB_ACTOR), actor.address
            jobs[name] = Job(
                name, place.ip_address, place.node_id.hex() in head_ids, commands.get(name, "")
            )
    return list(jobs.values())


def _drivers(jobs: list[Any]) -> list[Job]:
    """The drivers that users started by hand. Our apps come back by themselves."""
    return [
        Job(job.job_id.hex(), job.driver_address.ip_address, command=job.entrypoint)
        for job in jobs
        if not job.config.ray_namespace.startswith("_ray_internal_")
        and "job_submission_id" not in job.config.metadata
    ]


def _app_of(job: Any) -> str | None:
    """The app whose job this is: by the launcher's mark, or else by the unit that it runs in."""
    if layout.APP_MARK in job.config.metadata:
        return str(job.config.metadata[layout.APP_MARK])
    if not os.environ["RAY_ADDRESS"].startswith(f"{job.driver_address.ip_address}:"):
        return None
    unit = re.search(r"/(ray-app-[^/\n]+)", disk.read_text(f"/proc/{job.driver_pid}/cgroup") or "")
    return layout.app_name(unit[1]) if unit else None


def _actor(actor: Any) -> Actor:
    return Actor(
        name=actor.name,
        class_name=actor.class_name,
        module=actor.function_descriptor.python_function_descriptor.module_name,
        node=actor.address.node_id.hex(),
        owner=None if actor.is_detached else actor.owner_address.node_id.hex(),
        # Ray does not count a restart after a drain, and grants one even if none is left.
        restarts=actor.max_restarts != 0,
        resources=dict(actor.required_resources),
    )


def _runtime_envs(jobs: list[Any], actors: list[Any]) -> dict[str, bool]:
    envs = dict.fromkeys(
        (job.config.runtime_env_info.serialized_runtime_env for job in jobs), False
    )
    for actor in actors:
        lasts = actor.is_detached and not actor.name.startswith("SERVE_")
        envs[actor.serialized_runtime_env] = envs.get(actor.serialized_runtime_env) or lasts
    return envs


def _editions(jobs: list[Any], actors: list[Any]) -> dict[str, list[str]]:
    """An actor that is not detached is told of by its job."""
    users: dict[str, list[str]] = {}

    def named_on(runtime_env: str) -> list[str]:
        edition = json.loads(runtime_env or "{}").get(KEY)
        return users.setdefault(edition, []) if isinstance(edition, str) else []

    for job in jobs:
        name = job.config.metadata.get("job_submission_id") or job.job_id.hex()
        named = named_on(job.config.runtime_env_info.serialized_runtime_env)
        named.append(f"the job {Job(name, None, command=job.entrypoint)}")
    for record in actors:
        actor, named = _actor(record), named_on(record.serialized_runtime_env)
        is_users = not (actor.is_rays_own or actor.name.startswith("_ray_internal_"))
        if record.is_detached and (is_users or actor.replica_of):
            named.append(
                f"a replica of {actor.replica_of}" if actor.replica_of else f"the actor {actor}"
            )
    return users
