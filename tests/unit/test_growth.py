"""Work grows in step with the hosts. It is counted in calls and tasks, not in seconds."""

import cProfile
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ansible import constants

from benchmarks.deployed import write_inventories
from benchmarks.rig import ROOT, plain_environment
from benchmarks.simulation import Backlog, Simulation
from rayfleet._ansible.plays import Play, share_out
from rayfleet._ansible.shelves import ShelvedList, ShelvedMap
from rayfleet._host.wire.cluster import Actor, Cluster, Node

SIZES = (3, 5)


def calls(work):
    work()  # so that imports and caches are not counted
    with cProfile.Profile() as profile:
        work()
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize(
    ("step", "firewall"), [("plan", False), ("plan", True), ("compare", False)]
)
def test_ten_times_the_hosts_take_ten_times_the_calls(step, firewall):
    few, many = (calls(getattr(Simulation(size, firewall=firewall), step)) for size in (50, 500))
    assert 9 < many / few < 10.2


def test_a_plan_holds_the_firewalls_list_of_hosts_once_for_the_head_and_once_for_the_workers():
    plan = pickle.dumps(Simulation(50, firewall=True).plan())
    assert plan.count(b"198.18.0.7, 198.18.0.8, ") == 2


def test_ten_times_the_waiting_actors_take_ten_times_the_calls():
    assert 9 < calls(Backlog(8000).split) / calls(Backlog(800).split) < 10.2


@pytest.fixture(scope="module")
def inventories(tmp_path_factory):
    """For each size, an unchanged one and one with an edited host."""
    return {size: write_inventories(tmp_path_factory.mktemp("fleet"), size) for size in SIZES}


def recap(playbook, inventory, *arguments):
    """For each host, how many tasks it ran or skipped, and how many of them changed it."""
    program = Path(sys.executable).with_name("ansible-playbook")
    plugins = {"ANSIBLE_CONNECTION_PLUGINS": str(ROOT / "benchmarks/connection_plugins")}
    done = subprocess.run(
        [program, f"rayfleet.cluster.{playbook}", "-i", inventory, *arguments],
        cwd=inventory.parent,
        env=plain_environment() | plugins,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    lines = re.findall(r"(host\d+) +: ok=(\d+) +changed=(\d+).* skipped=(\d+)", done.stdout)
    return {host: (int(ok) + int(skips), int(changed)) for host, ok, changed, skips in lines}


@pytest.mark.parametrize("arguments", [[], ["--check", "--diff"]], ids=["run", "check"])
def test_an_edit_of_one_host_costs_each_other_worker_one_task(inventories, arguments):
    _head, *others, edited = recap("site", inventories[5][1], *arguments).values()
    assert others == [(1, 0)] * 3
    assert edited[1] == 1


def test_a_worker_that_restarts_in_its_turn_has_the_same_tasks_in_a_fleet_of_any_size(inventories):
    few, many = (recap("restart", inventories[size][0], "-eray_serial=1") for size in (3, 5))
    assert {changed for _, changed in many.values()} == {1}
    assert many["host0"] == few["host0"]
    assert {many[f"host{number}"] for number in range(1, 5)} == {few["host2"]}


def test_phases_that_share_no_host_are_the_batches_of_one_play():
    phases = [["h", "a", "b", "c"], ["b"], ["a", "c"], ["h"], ["h"], ["a", "h"]]
    assert share_out(phases) == {
        "first": Play("h,a,b,c", rounds=1),
        "in turn": Play("b,a,c,h", [1, 2], rounds=1),
        "last": Play("h,a", rounds=2),
    }


@pytest.mark.parametrize(
    ("sizes", "serial"),
    [([1] * 9, [1]), ([3, 3, 3, 2], [3]), ([2, 1, 2, 2], [2, 1, 2]), ([3, 1, 1], [3, 1])],
)
def test_a_play_names_no_size_that_ansible_would_repeat_by_itself(sizes, serial):
    phases = [[f"host{batch}-{n}" for n in range(size)] for batch, size in enumerate(sizes)]
    assert Play.in_turn(phases).serial == serial


def test_a_play_with_no_phases_has_no_hosts():
    assert share_out([]) == {"first": Play()}
    assert share_out([["a"], ["b"]])["last"] == Play()
    assert share_out([["a"], ["a", "b"]]) == {"first": Play("a,b", rounds=2)}


def test_what_is_shelved_is_handed_on_without_its_items(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "DEFAULT_LOCAL_TMP", str(tmp_path))
    items = ["first", "second", "third"]
    listed, mapped = ShelvedList("list", items), ShelvedMap("map", {"b": "second", "a": "first"})
    assert (listed[-1], listed[1:], mapped.get("c")) == ("third", items[1:], None)
    handed_on = pickle.dumps((listed, mapped))
    assert b"second" not in handed_on
    listed, mapped = pickle.loads(handed_on)
    assert (list(listed), list(mapped.items())) == (items, [("b", "second"), ("a", "first")])


@pytest.mark.parametrize(
    ("node", "owner", "seen"), [("b", "b", ["a"]), ("a", None, ["a", "b"]), ("b", "a", ["a", "b"])]
)
def test_an_answer_about_a_worker_has_the_others_only_if_an_actor_depends_on_it(node, owner, seen):
    nodes = [Node(name, name, "", alive=True, resources={}, labels={}) for name in "ab"]
    whole = Cluster(nodes, {}, jobs=[object()], actors=[Actor("", "Counter", node, owner)])
    answer = whole.about(["a"])
    assert ([node.name for node in answer.nodes], answer.jobs) == (seen, whole.jobs)
    assert whole.about([]) == whole
