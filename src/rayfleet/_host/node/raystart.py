"""One run of `ray start --block`, and whether its node is in the cluster."""

from __future__ import annotations

import importlib
import json
import multiprocessing
import os
import runpy
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from rayfleet._host.apps.catching_up import catch_up
from rayfleet._host.frozen import frozen
from rayfleet._host.in_ray import gcs as in_ray
from rayfleet._host.node import membership
from rayfleet._host.node.timing import Clock
from rayfleet._host.system import network
from rayfleet._host.wire.records import flags_of

GCS_SILENCE = 18  # a 10 s gap does no harm, and a frozen GCS is replaced within 30 s
AGENT_WAIT = 8  # the raylet aborts after 15, which no setting changes
TICK = 0.1
STOPPING = "ray.service was stopped"
# `ray` loads these for other subcommands if it can. That slows each start, so they are blocked.
OTHER_COMMANDS = ("ray.util.state.state_cli", "ray.dashboard.modules.job.cli", "ray.serve.scripts")
_VITAL = {"gcs_server": "the GCS", "raylet": "the raylet"}


class NodeLostError(Exception):
    """The node is not in the cluster, and only a fresh start can bring it back."""


class UnwantedError(NodeLostError):
    """The head's membership does not let this host in, so no node was started."""


@frozen
class Gcs:
    ip: str
    port: int

    def __str__(self) -> str:
        return f"{self.ip}:{self.port}"

    def is_listening(self) -> bool:
        return network.knock(self.ip, self.port, 1).answer == "open"

    def connect(self) -> Any:
        return in_ray.connect(str(self))


def flag(command: list[str], name: str) -> str:
    return flags_of(command)[name]


def briefly(ask: Callable[[], None]) -> None:
    """Makes a call to the head that takes no timeout. One that does not return is left behind."""
    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(10)


def _is_refusal(error: Exception) -> bool:
    return "Authentication" in type(error).__name__


class HeadWatch:
    """Asks the head about this node. In the background, since a silent head blocks the caller."""

    def __init__(self, gcs: Gcs, node_id: str, clock: Clock) -> None:
        self.gcs, self.node_id, self._clock = gcs, node_id, clock
        self.client: Any = None
        self.joined = False
        self.lost: str | None = None
        self.answered_at = clock.now()

    def look(self) -> float | None:
        """Asks once. Returns the seconds until the next time, or None if the node is lost."""
        from ray import NodeID

        try:
            if not self.client and self.gcs.is_listening():
                self.client = self.gcs.connect()
            if self.client:
                self._heard(self.client.check_alive([NodeID.from_hex(self.node_id)], timeout=3)[0])
        except Exception as error:
            # A restarted head refuses the old connection too; only a fresh one is a verdict.
            if self.client is None and _is_refusal(error):
                self.lost = f"the head refuses this node: {error}"
            self.client = None
        if self.lost:
            return None
        return 1 if self.joined else TICK

    def drain(self, deadline: float) -> bool:
        """Has the head drain the node, and returns whether it accepted that.

        It uses the open connection, since the credentials on disk may be the next ones by now.
        """
        from ray.core.generated.autoscaler_pb2 import DrainNodeReason

        reason = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION  # which a raylet cannot reject
        client, accepted = self.client, []

        def ask() -> None:
            with suppress(Exception):  # the node then stops with no drain
                milliseconds = int(deadline * 1000)
                accepted.append(client.drain_node(self.node_id, reason, STOPPING, milliseconds))

        if client:
            briefly(ask)
        return bool(accepted)

    def _heard(self, alive: bool) -> None:
        self.answered_at = self._clock.now()
        if self.joined and not alive:
            self.lost = "the head no longer lists this node as alive"
        self.joined |= alive


def approach_head(command: list[str], gcs: Gcs, clock: Clock) -> None:
    """Waits for the head's own node, and raises if this one is not to join it.

    A node that cannot find that out does not start. systemd limits the wait.
    """
    name, address = flag(command, "--node-name"), flag(command, "--node-ip-address")
    last_error = ""
    while True:
        try:
            client = gcs.connect()
            while not client.get_all_node_info(timeout=3):  # `ray start` looks only every 2 s
                clock.sleep(2 * TICK)
            objection = membership.published(client).objection(name, address)
            metadata = client.internal_kv_get(b"CLUSTER_METADATA", b"cluster", timeout=3)
            break
        except Exception as error:
            if _is_refusal(error):
                raise NodeLostError(f"the head refuses this node: {error}") from None
            if str(error) != last_error:
                print(f"cannot ask the head yet: {error}", flush=True)
            last_error = str(error)
            clock.sleep(1)
    if metadata:
        _refuse_another_version(json.loads(metadata))
    if objection:
        raise UnwantedError(objection)
    briefly(lambda: _catch_up_if_possible(client))  # before any of the apps' work can come here


def _refuse_another_version(metadata: dict[str, str]) -> None:
    """Compares versions now. `ray start` does so only once its raylet may have taken work."""
    from ray._private.utils import check_version_info

    try:
        check_version_info(metadata, "this node")
    except RuntimeError as error:
        raise NodeLostError(" ".join(str(error).split())) from None


def _catch_up_if_possible(client: Any) -> None:
    with suppress(Exception):  # the supervisor tries again, and reports a fault
        catch_up(client)


def run_ray(command: list[str], gcs: Gcs, to_parent: Connection) -> None:
    """Runs `ray start` in the forked process. If that raises, the parent is told why."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    del os.environ["NOTIFY_SOCKET"]
    sys.modules.update(dict.fromkeys(OTHER_COMMANDS))  # type: ignore[arg-type]
    try:
        if "--head" not in command:
            importlib.import_module("ray.scripts.scripts")  # now, to be ready when the head is
            with suppress(ImportError):
                importlib.import_module("ray.dashboard.optional_deps")
            approach_head(command, gcs, Clock())
        if os.environ.get("RAYFLEET_NO_CLIENT"):  # no flag of `ray start` leaves that server out
            node = importlib.import_module("ray._private.node")
            node.Node.start_ray_client_server = lambda _: None
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")
    except NodeLostError as error:
        to_parent.send(error)
        os._exit(1)  # Ray's client threads may be blocked
    except Exception as error:
        words = " ".join(str(error).split())[:400]
        to_parent.send(NodeLostError(f"ray start failed: {type(error).__name__}: {words}"))
        raise


def find_raylet(parent: int | None) -> tuple[Any, dict[str, str]]:
    """The raylet's process and its flags, once there is one. Raises if none will come."""
    import psutil  # Ray's own copy, which importing Ray has put on the path

    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(parent).children():
            name = child.name()
            if name in _VITAL and child.status() == psutil.STATUS_ZOMBIE:
                raise NodeLostError(f"{_VITAL[name]} crashed as it started")
            if name == "raylet":
                words = (word.lstrip("-").partition("=")[::2] for word in child.cmdline())
                return child, dict(words)
    return None, {}


class Ray:
    """One run of `ray start`. Forked and not executed, which spares importing Ray twice."""

    def __init__(self, command: list[str], gcs: Gcs, clock: Clock | None = None) -> None:
        self.command, self.gcs, self._clock = command, gcs, clock or Clock()
        fork = multiprocessing.get_context("fork")
        self._from_child, to_parent = fork.Pipe(duplex=False)
        self.process = fork.Process(target=run_ray, args=[command, gcs, to_parent])
        self.process.start()
        self._to_parent = to_parent  # kept open, so that a child's silent end is no message
        self.raylet: Any = None
        self.watch: HeadWatch | None = None

    @property
    def joined(self) -> bool:
        return self.watch is not None and self.watch.joined

    def check(self) -> None:
        """Raises NodeLostError if the node is out of the cluster, or will not get into it."""
        if (status := self.process.exitcode) is not None:
            if self._from_child.poll():
                raise self._from_child.recv()
            how = f"with status {status}" if status >= 0 else f"by {signal.Signals(-status).name}"
            raise NodeLostError(f"ray start ended {how}")
        if self.watch is None:
            self._watch_once_started()
        elif not self._raylet_runs():
            raise NodeLostError("the raylet is gone")
        elif self.watch.lost:
            raise NodeLostError(self.watch.lost)
        elif "--head" in self.command and self._clock.now() - self.watch.answered_at > GCS_SILENCE:
            raise NodeLostError(f"the GCS has not answered for {GCS_SILENCE} s")

    def stop(self, drain_seconds: float) -> None:
        """Drains the node for at most that long, and then ends it."""
        clock, end = self._clock, self._clock.now() + drain_seconds
        if self.watch and self.joined and self.watch.drain(clock.date() + drain_seconds):
            # A draining raylet ends by itself once its work is done.
            while self._raylet_runs() and clock.now() < end and self.gcs.is_listening():
                clock.sleep(TICK)
        self.process.terminate()
        self.process.join(10)

    def _watch_once_started(self) -> None:
        self.raylet, flags = find_raylet(self.process.pid)
        if node_id := flags.get("node_id"):
            self.watch = HeadWatch(self.gcs, node_id, self._clock)
            self._clock.repeat(self.watch.look)
            self._clock.later(AGENT_WAIT, self._answer_for_agent, flags["session_dir"], node_id)

    def _answer_for_agent(self, session: str, node_id: str) -> None:
        """Names the agent's port in its place. The raylet waits for that, although it is pinned."""
        with suppress(ImportError):  # in older Rays it does not
            from ray._raylet import DASHBOARD_AGENT_LISTEN_PORT_NAME, persist_port

            if not self.joined:
                port = int(flag(self.command, "--dashboard-agent-listen-port"))
                persist_port(session, node_id, DASHBOARD_AGENT_LISTEN_PORT_NAME, port)

    def _raylet_runs(self) -> bool:
        import psutil

        with suppress(psutil.NoSuchProcess):
            return bool(self.raylet.status() != psutil.STATUS_ZOMBIE)
        return False
