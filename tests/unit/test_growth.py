"""Work grows in step with the hosts. It is counted in calls, which no busy machine changes."""

import cProfile

import pytest

from benchmarks.simulation import Simulation


def calls(work):
    work()  # so that imports and caches are not counted
    with cProfile.Profile() as profile:
        work()
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("step", ["plan", "compare"])
def test_ten_times_the_hosts_take_ten_times_the_calls(step):
    few, many = (calls(getattr(Simulation(size), step)) for size in (50, 500))
    assert 9 < many / few < 10.2
