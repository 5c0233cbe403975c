"""Runs `ray start --block` for ray.service, and makes the unit's state tell the truth.

On its own, `ray start` never says when it is ready, outlives a dead raylet and exits 1 on a
clean stop. This reports ready once the head lists the node, exits 1 as soon as the node is out
of the cluster, so that systemd starts it afresh, and drains it on SIGTERM.
"""

from __future__ import annotations

import importlib
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import housekeeping
import layout
from checks import Checks
from raystart import TICK, Gcs, HeadWatch, NodeLostError, Ray, notify
from steward import Steward, without

NODE = json.loads(Path(layout.RECORD).read_text())
GCS = Gcs(NODE["head_ip"], NODE["head_port"])
FAILURES = Path(layout.FAILURES)
HEAD_WAIT = 30  # then fail, so that a `systemctl start` returns; systemd keeps trying
TENDING = 0.25
PRUNING = 600

stopping = threading.Event()


def wait_for_head() -> None:
    where = "a leader among the heads" if GCS.ip == layout.FORWARDER else f"the head at {GCS}"
    notify(f"STATUS=waiting for {where}")
    deadline = time.monotonic() + HEAD_WAIT
    while not GCS.is_listening() and not stopping.wait(0.2):
        if time.monotonic() > deadline:
            FAILURES.unlink(missing_ok=True)  # waiting is its own back-off
            raise NodeLostError(f"no answer from {where}")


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
            client = watch.client if watch else client or (GCS.is_listening() and GCS.connect())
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
    # Read now, since a change of ray_drain_seconds restarts nothing.
    ray.stop((NODE | housekeeping.read_map(layout.RECORD))["drain_seconds"])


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
    if "--head" not in command:
        wait_for_head()
    if not stopping.is_set():
        notify("STATUS=starting")
        serve(Ray(without(command, checks.withdrawn), GCS), checks, steward)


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
