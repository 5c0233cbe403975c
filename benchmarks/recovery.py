"""Seconds from each fault, or from the end of the outage, to a cluster that matches."""

import shlex
from collections.abc import Iterator
from functools import partial

from benchmarks.rig import Rig, Row, Stopwatch, bare_hosts, host_names, ssh
from lab.faults import FAULTS, Fault

# Polls on the head, since a verifying controller would take CPU from the nodes that are starting.
_AWAIT = """
import os, sys, time
from ray._raylet import GcsClient
names, old = sorted(sys.argv[1].split(",")), sys.argv[2:]
while True:
    try:
        nodes = GcsClient(os.environ["RAY_ADDRESS"]).get_all_node_info(timeout=1).values()
        alive = {node.node_id.hex(): node.node_name for node in nodes if node.state == node.ALIVE}
        if sorted(alive.values()) == names and not alive.keys() & old:
            print(*(f"{name}={node_id}" for node_id, name in alive.items()), flush=True)
            os._exit(0)
    except Exception:
        pass
    time.sleep(0.3)
"""
_IMPATIENT = "RAY_py_gcs_connect_timeout_s=1 RAY_nums_py_gcs_reconnect_retry=1"


def _await_nodes(hosts: list[str], gone: list[str]) -> dict[str, str]:
    poll = shlex.join(["ray-run", "python", "-c", _AWAIT, ",".join(hosts), *gone])
    once = f"{_IMPATIENT} timeout 150 {poll}"
    # Twice, since Ray's client ends its process after a minute with no GCS.
    listed = ssh("head", f"{once} || {once}").splitlines()[-1]
    return dict(pair.split("=") for pair in listed.split())


def _recover(rig: Rig, fault: Fault, hosts: list[str], watch: Stopwatch) -> None:
    before = _await_nodes(hosts, [])
    fault.inject()
    watch.time(fault.name, partial(_await_nodes, hosts, [before[host] for host in fault.renews]))
    rig.command("ray-verify", "--wait=60")


def recovery(rig: Rig) -> Iterator[Row]:
    hosts, watch = host_names(2), Stopwatch()
    rig.inventory(hosts)
    with bare_hosts(hosts):
        rig.play()
        for _ in rig.rounds:
            for fault in FAULTS:
                _recover(rig, fault, hosts, watch)
    for fault in FAULTS:
        missed = "" if watch[fault.name] <= fault.target else ": missed"
        yield (fault.name, f"{watch[fault.name]:.0f} s", f"{fault.target} s{missed}")
