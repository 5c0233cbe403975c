"""Runs `ray start --block` for ray.service, and makes the unit's state tell the truth.

On its own, `ray start` never says when it is ready, outlives a dead raylet and exits 1 on a
clean stop. This reports ready once the head lists the node, exits 1 as soon as the node is out
of the cluster, so that systemd starts it afresh, and drains it on SIGTERM.
"""

from __future__ import annotations

import importlib
import json
import multiprocessing
import os
import runpy
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import housekeeping
import layout
from checks import Checks
from steward import Steward, without

NODE = json.loads(Path(layout.RECORD).read_text())
FAILURES = Path(layout.FAILURES)
HEAD_WAIT = 30  # then fail, so that a `systemctl start` returns; systemd keeps trying
GCS_SILENCE = 60
AGENT_WAIT = 8  # the raylet aborts after 15, which no setting changes
TICK = 0.1
TENDING = 0.25
PRUNING = 600
STOPPING = "ray.service was stopped"

stopping = threading.Event()


class NodeLostError(Exception):
    """The node is not in the cluster, and only a fresh start can bring it back."""


def notify(message: str) -> None:
    address = os.environ["NOTIFY_SOCKET"].replace("@", "\0", 1)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.sendto(message.encode(), address)


def head_is_listening() -> bool:
    with suppress(OSError), socket.create_connection((NODE["head_ip"], NODE["head_port"]), 1):
        return True
    return False


def briefly(ask: Callable[[], None]) -> None:
    """For calls to the head that take no timeout. One that has not returned is left behind."""
    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(10)


def connect() -> Any:
    from ray._raylet import GcsClient

    return GcsClient(address=f"{NODE['head_ip']}:{NODE['head_port']}")


class HeadWatch(threading.Thread):
    """Asks the head about this node. In a thread, since a silent head blocks the caller."""

    def __init__(self, node_id: str) -> None:
        super().__init__(daemon=True)
        self.node_id = node_id
        self.client: Any = None
        self.joined = False
        self.lost: str | None = None
        self.answered_at = time.monotonic()

    def run(self) -> None:
        from ray import NodeID

        node_ids = [NodeID.from_hex(self.node_id)]
        while not self.lost:
            try:
                self.client = self.client or (connect() if head_is_listening() else None)
                if self.client:
                    self._heard(self.client.check_alive(node_ids, timeout=3)[0])
            except Exception as error:
                # A restarted head refuses the old connection too; only a fresh one is a verdict.
                if self.client is None and "Authentication" in type(error).__name__:
                    self.lost = f"the head refuses this node: {error}"
                self.client = None
            time.sleep(1 if self.joined else TICK)

    def drain(self, deadline: float) -> bool:
        """Over the open connection, since the credentials on disk may be the next ones by now."""
        from ray.core.generated.autoscaler_pb2 import DrainNodeReason

        reason = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION  # which a raylet cannot reject
        client, accepted = self.client, []

        def ask() -> None:
            accepted.append(client.drain_node(self.node_id, reason, STOPPING, int(deadline * 1000)))

        if client:
            briefly(ask)
        return bool(accepted)

    def _heard(self, alive: bool) -> None:
        self.answered_at = time.monotonic()
        if self.joined and not alive:
            self.lost = "the head no longer lists this node as alive"
        self.joined |= alive


def await_first_node(client: Any) -> None:
    """A worker's `ray start` waits for the head's own node too, but looks only every 2 s."""
    while not client.get_all_node_info(timeout=3):
        time.sleep(2 * TICK)


def stay_out_of_another_version(client: Any) -> None:
    """`ray start` compares versions only once its raylet has joined and may have taken work."""
    from ray._private.utils import check_version_info

    if metadata := client.internal_kv_get(b"CLUSTER_METADATA", b"cluster", timeout=3):
        try:
            check_version_info(json.loads(metadata), f"node {NODE['address']}")
        except RuntimeError as error:
            print(" ".join(str(error).split()), flush=True)
            os._exit(1)


def approach_head() -> None:
    with suppress(Exception):  # `ray start` meets the same fault, and reports it
        client = connect()
        await_first_node(client)
        stay_out_of_another_version(client)


def run_ray(command: list[str]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    del os.environ["NOTIFY_SOCKET"]
    if NODE["role"] == "worker":
        importlib.import_module("ray.scripts.scripts")  # now, so as to be ready when the head is
        briefly(approach_head)
    if os.environ.get("RAYFLEET_NO_CLIENT"):  # no flag of `ray start` leaves that server out
        importlib.import_module("ray._private.node").Node.start_ray_client_server = lambda _: None
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


def find_raylet(parent: int | None) -> tuple[Any, dict[str, str]]:
    """Its process and its flags, once there is one."""
    import psutil  # Ray's own copy, which importing Ray has put on the path

    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(parent).children():
            if child.name() != "raylet":
                continue
            if child.status() == psutil.STATUS_ZOMBIE:
                raise NodeLostError("the raylet crashed as it started")
            return child, dict(word.partition("=")[::2] for word in child.cmdline())
    return None, {}


class Ray:
    """One run of `ray start`. Forked and not executed, which spares importing Ray twice."""

    def __init__(self, command: list[str]) -> None:
        self.process = multiprocessing.get_context("fork").Process(target=run_ray, args=[command])
        self.process.start()
        self.raylet: Any = None
        self.watch: HeadWatch | None = None

    @property
    def joined(self) -> bool:
        return self.watch is not None and self.watch.joined

    def check(self) -> None:
        if (status := self.process.exitcode) is not None:
            how = f"with status {status}" if status >= 0 else f"by {signal.Signals(-status).name}"
            raise NodeLostError(f"ray start ended {how}")
        if self.watch is None:
            self._watch_once_started()
        elif not self._raylet_runs():
            raise NodeLostError("the raylet is gone")
        elif self.watch.lost:
            raise NodeLostError(self.watch.lost)
        elif NODE["role"] == "head" and time.monotonic() - self.watch.answered_at > GCS_SILENCE:
            raise NodeLostError(f"the GCS has not answered for {GCS_SILENCE} s")

    def stop(self) -> None:
        # Read now, since a change of ray_drain_seconds restarts nothing.
        deadline = time.time() + (NODE | housekeeping.read_map(layout.RECORD))["drain_seconds"]
        if self.watch and self.joined and self.watch.drain(deadline):
            # A draining raylet ends by itself once its work is done.
            while self._raylet_runs() and time.time() < deadline and head_is_listening():
                time.sleep(TICK)
        self.process.terminate()
        self.process.join(10)

    def _watch_once_started(self) -> None:
        self.raylet, flags = find_raylet(self.process.pid)
        if node_id := flags.get("--node_id"):
            self.watch = HeadWatch(node_id)
            self.watch.start()
            where = (flags["--session_dir"], node_id)
            threading.Timer(AGENT_WAIT, self._answer_for_agent, where).start()

    def _answer_for_agent(self, session: str, node_id: str) -> None:
        """The raylet waits for its agent to name a port, although that port is pinned."""
        with suppress(ImportError):  # in older Rays it does not
            from ray._raylet import DASHBOARD_AGENT_LISTEN_PORT_NAME, persist_port

            if not self.joined:
                port = NODE["ports"]["agent_http"]
                persist_port(session, node_id, DASHBOARD_AGENT_LISTEN_PORT_NAME, port)

    def _raylet_runs(self) -> bool:
        import psutil

        with suppress(psutil.NoSuchProcess):
            return bool(self.raylet.status() != psutil.STATUS_ZOMBIE)
        return False


def wait_for_head() -> None:
    where = f"{NODE['head_ip']}:{NODE['head_port']}"
    notify(f"STATUS=waiting for the head at {where}")
    deadline = time.monotonic() + HEAD_WAIT
    while not head_is_listening() and not stopping.wait(0.2):
        if time.monotonic() > deadline:
            FAILURES.unlink(missing_ok=True)  # waiting is its own back-off
            raise NodeLostError(f"no answer from the head at {where}")


def back_off() -> None:
    """Slow a crash loop down. systemd does this itself only from version 254."""
    failures = int(FAILURES.read_text() or 0) if FAILURES.exists() else 0
    FAILURES.write_text(str(failures + 1))
    if failures > 2:
        notify(f"STATUS=waiting after {failures} failed starts")
        stopping.wait(min(2 * failures, 15))


def keep_tending(steward: Steward, watch: HeadWatch | None) -> None:
    """In a thread, since a silent head blocks the caller. With no watch, there is no node."""
    client, last_error = None, None
    while not stopping.is_set():
        try:
            client = watch.client if watch else client or (head_is_listening() and connect())
            if client:
                steward.tend(client, watch.node_id if watch else None)
        except Exception as error:
            if str(error) != last_error:
                print(f"could not resize the node or report on it: {error}", flush=True)
            client, last_error = None, str(error)
        time.sleep(TENDING)


def keep_pruning() -> None:
    while not stopping.is_set():
        with suppress(OSError):  # processes and their files come and go
            housekeeping.prune_ended_logs()
        stopping.wait(PRUNING)


def stay_out(checks: Checks, steward: Steward) -> None:
    """Until the checks pass. Then this process ends, and systemd starts the node."""
    threading.Thread(target=keep_tending, args=[steward, None], daemon=True).start()
    while checks.objection and not stopping.is_set():
        notify(f"READY=1\nSTATUS=out of the cluster: {checks.objection}")
        stopping.wait(TENDING)
        checks.run_due()


def serve(ray: Ray, checks: Checks, steward: Steward) -> None:
    """Until the unit is stopped, or a check takes the node out."""
    while not ray.joined and not stopping.wait(TICK):
        ray.check()
    if ray.joined:
        housekeeping.share_log_folders()
        FAILURES.unlink(missing_ok=True)
        threading.Thread(target=keep_tending, args=[steward, ray.watch], daemon=True).start()
        threading.Thread(target=keep_pruning, daemon=True).start()
        notify(f"READY=1\nSTATUS=in the cluster {NODE['cluster']}")
    while not checks.objection and not stopping.wait(0.5):
        ray.check()
        checks.run_due()
    notify("STOPPING=1\nSTATUS=draining" if stopping.is_set() else f"STATUS={checks.objection}")
    ray.stop()


def supervise(command: list[str]) -> None:
    started = housekeeping.record_start()
    back_off()
    housekeeping.prepare_folders(NODE)
    checks = Checks()
    checks.run_once()
    steward = Steward(NODE["name"], command, started, checks)
    importlib.import_module("ray")  # for both sides of the fork; it starts no thread
    if checks.objection:
        stay_out(checks, steward)
        return
    if NODE["role"] == "worker":
        wait_for_head()
    if not stopping.is_set():
        notify("STATUS=starting")
        serve(Ray(without(command, checks.withdrawn)), checks, steward)


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    started = time.time()
    try:
        supervise(sys.argv[1:])
    except (NodeLostError, OSError) as error:
        print(*housekeeping.last_errors(started), f"ray.service fails: {error}", sep="\n")
        return 1
    FAILURES.unlink(missing_ok=True)
    return 0


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    os._exit(status)  # Ray's client threads may be blocked; systemd ends what is left
