"""Reads a live cluster, on the head.

It asks the GCS through the classes behind `ray.nodes()` and `ray.cluster_resources()`. Unlike
`ray.init()`, they create no job and cannot start a Ray of their own.
"""

from __future__ import annotations

import platform
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Union

from rayfleet._host.apps import observing as apps
from rayfleet._host.files.probe import have_read
from rayfleet._host.frozen import frozen
from rayfleet._host.in_ray import gcs, probe, waiting, work
from rayfleet._host.in_ray.deferring import put_off
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.cluster import Cluster, NoAnswer, Node, Note
from rayfleet._host.wire.editions import Editions
from rayfleet._host.wire.messages import Call


@frozen
class ReadGcs(Call[Union[Cluster, NoAnswer]]):
    """The part of `ReadCluster` that needs Ray."""

    address: str
    work: bool
    probe: Sequence[str]
    probe_seconds: int
    last_try: bool

    def run(self) -> Cluster | NoAnswer:
        try:
            cluster = _read(self.address, wants_work=self.work)
            alive = {node.name: node.id for node in cluster.nodes if node.alive}
            wanted = {name: alive[name] for name in self.probe if name in alive}
            # Work is sent only once all that are to be probed are there, or it is the last chance.
            if wanted and (self.last_try or len(wanted) == len(self.probe)):
                failures = probe.exercise(self.address, wanted, self.probe_seconds)
                working = {name: wanted[name] for name in wanted.keys() - failures.keys()}
                read = have_read(working, self.probe_seconds / 2) if working else {}
                cluster = replace(cluster, probe_failures=failures, files_probed=read)
        except Exception as error:
            return NoAnswer(f"{type(error).__name__}: {error}")
        return replace(cluster, time=time.time())


def _read(address: str, *, wants_work: bool) -> Cluster:
    with put_off("requests"):  # a fifth of Ray's import, and only for its look at TPUs
        import ray

    client = gcs.connect(address)
    state = gcs.global_state(address, client)
    tables, scheduler = state._connect_and_get_accessor(), gcs.scheduler_state(client)
    notes = {name: Note.from_dict(said) for name, said in gcs.stored(client, layout.NOTES).items()}
    every_node = _nodes(client, state, scheduler)
    head_nodes = [node for node in every_node if node.name == layout.HEAD_NODE]
    # Who holds a resource is told of a node that waits to shrink.
    wants_work = wants_work or any(note.shrinking for note in notes.values())
    # What still runs on an earlier edition is told once there is one.
    known = Editions.read(disk.read_text(layout.EDITIONS)) or Editions()
    wants_work = wants_work or len(known.published) > len(known.current)
    running = work.running(client, tables, head_nodes) if wants_work else work.Running()
    return Cluster(
        nodes=[node for node in every_node if node.name != layout.HEAD_NODE],
        head_nodes=head_nodes,
        totals=_less(state.cluster_resources(), head_nodes),
        ray_version=ray.__version__,
        python_version=platform.python_version(),
        waiting=waiting.listed(scheduler, tables),
        jobs=running.jobs,
        actors=running.actors,
        editions_in_use=running.editions,
        notes=notes,
        apps=apps.in_the_gcs(client, running.runtime_envs),
    )


def _less(totals: dict[str, float], nodes: Sequence[Node]) -> dict[str, float]:
    """The totals without what these nodes add to them."""
    alive = [node for node in nodes if node.alive]
    left = {
        n: total - sum(node.resources.get(n, 0) for node in alive) for n, total in totals.items()
    }
    return {name: total for name, total in left.items() if total}


def _nodes(client: Any, state: Any, scheduler: Any) -> list[Node]:
    """All nodes, oldest first, with the scheduler's totals: a record keeps those of its start."""
    from ray.core.generated.autoscaler_pb2 import NodeStatus

    started = {key.hex(): node.start_time_ms for key, node in client.get_all_node_info(5).items()}
    available, draining = state.available_resources_per_node(), state.get_draining_nodes()
    totals = state.total_resources_per_node()
    idle = {node.node_id.hex() for node in scheduler.node_states if node.status == NodeStatus.IDLE}
    return [
        replace(
            Node.from_ray(node, totals),
            available=available.get(node["NodeID"]),
            draining=node["NodeID"] in draining,
            age=max(0, time.time() - started.get(node["NodeID"], 1e18) / 1000),
            idle=node["NodeID"] in idle,
            death=node.get("DeathReasonMessage") or "",
        )
        for node in sorted(state.node_table(), key=lambda node: started.get(node["NodeID"], 1e18))
    ]
