"""Work grows in step with the hosts. It is counted in calls, which no busy machine changes."""

import cProfile
import pickle

import pytest

from benchmarks.simulation import Backlog, Simulation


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
