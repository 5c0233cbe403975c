import shlex
import time

import pytest

from lab.faults import ALL, FAULTS, cut_off
from tests.molecule.clusters import DEFAULT, HEAD_ONLY, SMALL
from tests.molecule.harness import (
    driver,
    lab,
    restarted,
    root,
    running,
    ssh,
    starts,
    task_on_worker1,
    until,
)

pytestmark = pytest.mark.cluster(SMALL)

MARKS = {
    "agent killed": pytest.mark.cluster(DEFAULT),
    # These take long,
    "worker cut off for 90 s": pytest.mark.drill,
    "raylet frozen": pytest.mark.drill,
    "GCS frozen": pytest.mark.drill,
    # and these recover in the same way as another.
    "node drained": pytest.mark.drill,
    "head power cut": pytest.mark.drill,
    "head restarted": pytest.mark.drill,
    "all booted, the head last": pytest.mark.drill,
}

SLOW_AGENT = """
import sys, time
if any(word.endswith("/dashboard/agent.py") for word in sys.orig_argv):
    time.sleep(20)
"""

COUNTER = """
import ray
ray.init(namespace="test")

@ray.remote(resources={"slot1": 1})
class Counter:
    count = 0

    def add(self):
        self.count += 1
        return self.count

counter = Counter.options(name="counter", lifetime="detached", get_if_exists=True).remote()
print(ray.get(counter.add.remote()))
"""


def node_ids(report):
    return {name: host["live"]["node_id"] for name, host in report["hosts"].items()}


@pytest.mark.parametrize(
    "fault", [pytest.param(f, id=f.name, marks=MARKS.get(f.name, ())) for f in FAULTS]
)
def test_the_cluster_recovers(site, fault):
    before, started = node_ids(site.heals()), starts(*fault.renews)
    fault.inject()
    until(lambda: time.sleep(1) or restarted(started) == set(fault.renews), 2 * fault.target + 60)

    def renewed():
        after = node_ids(site.heals())
        return {host for host in before if after[host] != before[host]}

    # The head lists a node that has crashed as alive for a few seconds more.
    until(lambda: renewed() >= set(fault.renews), 120)
    assert renewed() == set(fault.renews)


@pytest.mark.drill
def test_a_rebooted_worker_starts_afresh_and_joins_again(site):
    def boot_id():
        return root("worker1", "cat /proc/sys/kernel/random/boot_id", expect=None)

    before = boot_id()
    root("worker1", "touch /run/mine && nft add table inet mine")
    ssh("worker1", "sudo systemctl reboot", expect=None)
    until(lambda: boot_id() not in ("", before), 120)
    assert root("worker1", "find /run -name mine; nft list tables") == ""
    site.heals()


@pytest.mark.drill
def test_a_short_partition_and_saturated_cpus_do_no_harm(site):
    before = starts(*ALL)
    with running(task_on_worker1(seconds=25)) as job:
        cut_off(10)
        root("worker1", "for n in $(seq 8); do timeout 15 sh -c 'while :; do :; done' & done; wait")
    assert "finished" in job.output
    assert restarted(before) == set()
    site.verify()


@pytest.mark.drill
@pytest.mark.cluster(DEFAULT)
def test_a_node_starts_although_its_agent_takes_longer_than_the_raylet_waits(site):
    hook = "/opt/ray/current/lib/python3.11/site-packages/slow"
    slow_down = f"echo {shlex.quote(SLOW_AGENT)} > {hook}.py; echo import slow > {hook}.pth"
    root("worker1", f"{slow_down}; systemctl restart ray")
    started = starts("worker1")
    until(lambda: root("worker1", "ss -Hltn sport = :52365"))
    site.verify("--probe")
    assert restarted(started) == set()


@pytest.mark.drill
@pytest.mark.cluster(HEAD_ONLY)
def test_old_sessions_are_pruned_and_nothing_lives_in_tmp():
    for _ in range(4):
        root("head", "systemctl restart ray")
    sessions = root("head", "ls -d /var/lib/ray/tmp/session_2*").split()
    assert len(sessions) == 5  # three old ones, the one before this start, and the live one
    assert root("head", "readlink -f /var/lib/ray/tmp/session_latest") in sessions
    assert root("head", "find /tmp -path '*session_*'") == ""


@pytest.mark.drill
def test_with_disk_storage_a_detached_actor_outlives_a_head_power_cut(site):
    site.set("all", ray_head_storage="disk")
    site.play()
    assert driver(COUNTER).split()[-1] == "1"
    workers = starts("worker1", "worker2")
    lab("power-off", "head")
    lab("power-on", "head")
    site.heals()
    assert driver(COUNTER).split()[-1] == "2"

    site.set("head", ray_resources={"CPU": 0, "new": 1})
    site.play()
    assert restarted(workers) == set()
    assert driver(COUNTER).split()[-1] == "3"
