"""The proof that a node works: a task runs there, and an object gets from there to the head."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from rayfleet._host.frozen import frozen
from rayfleet._host.system import network

PROBE_NAMESPACE = "_ray_internal_rayfleet"
OBJECT_BYTES = 1 << 20  # too large to travel inside a reply, so it crosses the object managers
MOST_SECONDS = 240  # for a node that answers, but is slow to start the task
_ROUND = 1


@frozen
class Sent:
    """The task that was sent to one node."""

    done: Any
    data: Any
    doors: list[tuple[str, int]]
    """Where its raylet listens."""


class Results(Protocol):
    def wait(self, references: list[Any], seconds: float) -> None:
        """Returns when all of these are ready, or the time is up."""

    def is_ready(self, reference: Any) -> bool: ...

    def error(self, reference: Any) -> str | None:
        """What went wrong, for one that is ready."""


def exercise(address: str, nodes: dict[str, str], seconds: float) -> dict[str, str]:
    """Runs a task on each node and fetches an object from it. Returns what failed, by node."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ray.init(address, namespace=PROBE_NAMESPACE, log_to_driver=False, logging_level="ERROR")
    # Asking for no CPU, it runs on a node whose CPUs are all held.
    task = ray.remote(num_cpus=0, max_retries=0, num_returns=2)(lambda: (0, bytes(OBJECT_BYTES)))
    listed = {node["NodeID"]: node for node in ray.nodes()}
    sent = {}
    for name, id_ in nodes.items():
        there = task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(id_, False))
        ports = (listed[id_]["NodeManagerPort"], listed[id_]["ObjectManagerPort"])
        doors = [(listed[id_]["NodeManagerAddress"], port) for port in ports]
        done, data = there.remote()
        sent[name] = Sent(done, data, doors)
    return await_results(sent, _RayResults(), seconds)


def await_results(
    sent: Mapping[str, Sent],
    results: Results,
    seconds: float,
    now: Callable[[], float] = time.monotonic,
) -> dict[str, str]:
    """Waits for each node for as long as it makes progress. Returns what failed, by node.

    Ray fails the task if the node stops answering the head, or if the process that it starts for
    the task cannot be reached. So a task that is still pending is being started, which takes long
    on busy CPUs. Once it has run, its object has `seconds` to arrive.
    """
    began, waiting, failures = now(), dict(sent), {}
    ran_at: dict[str, float] = {}
    knock_at = began + seconds
    while waiting:
        results.wait([task.data for task in waiting.values()], _ROUND)
        shut = {}
        if now() >= knock_at:
            shut, knock_at = _shut_doors(waiting), now() + seconds
        for name, task in list(waiting.items()):
            if name not in ran_at and results.is_ready(task.done):
                ran_at[name] = now()
            if name not in ran_at:
                is_over = name in shut or now() - began >= MOST_SECONDS
                why = shut.get(name, f"its raylet answers, but started none in {MOST_SECONDS} s")
                failure = f"a task did not run there: {why}"
            else:
                is_over, failure = _after_the_task(task, results, now() - ran_at[name] >= seconds)
            if is_over:
                del waiting[name]
                failures[name] = failure
    return {name: failure for name, failure in failures.items() if failure}


def _after_the_task(task: Sent, results: Results, is_late: bool) -> tuple[bool, str]:
    """Whether the wait for this node is over, and what failed if anything did."""
    if error := results.error(task.done):
        return True, f"a task did not run there: {error}"
    if not results.is_ready(task.data):
        return is_late, "an object did not get from there to the head: no answer in time"
    if error := results.error(task.data):
        return True, f"an object did not get from there to the head: {error}"
    return True, ""


def _shut_doors(waiting: Mapping[str, Sent]) -> dict[str, str]:
    names = {door: name for name, task in waiting.items() for door in task.doors}
    return {
        names[knock.address, knock.port]: f"its port {knock.port} is {knock.answer}"
        for knock in network.knock_at_all(names)
        if knock.answer != "open"
    }


class _RayResults:
    def wait(self, references: list[Any], seconds: float) -> None:
        import ray

        ray.wait(references, num_returns=len(references), timeout=seconds)

    def is_ready(self, reference: Any) -> bool:
        import ray

        return bool(ray.wait([reference], timeout=0.01)[0])

    def error(self, reference: Any) -> str | None:
        import ray

        try:
            ray.get(reference, timeout=5)
        except ray.exceptions.RayError as error:
            return str(error).strip().splitlines()[0][:200]
        return None
