import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.molecule.clusters import DEFAULT
from tests.molecule.harness import BIN, ENV, root, run, until, words


def rayfleet(site, *arguments, **options):
    return run(BIN / "rayfleet", *arguments, "-i", site.path, **options)


def history(site):
    return json.loads(rayfleet(site, "history", "--format=json").stdout)["runs"]


def lease(host="head"):
    return json.loads(root(host, "cat /run/rayfleet-lease.json 2>/dev/null || echo {}"))


@contextmanager
def paused_run(site, playbook):
    """A run that has taken the lease, and then stands still until it is killed."""
    before = lease()
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(site.argv(playbook, "--limit", "worker1"), env=ENV, **quiet) as process:
        try:
            until(lambda: lease() != before)
            os.kill(process.pid, signal.SIGSTOP)
            yield
        finally:
            process.kill()


@pytest.mark.drill
@pytest.mark.cluster(DEFAULT)
def test_a_second_run_is_refused_until_the_first_is_killed(site):
    site.set("worker1", ray_drain_seconds=7)
    with paused_run(site, "site"):
        taken = lease()
        said = words(rayfleet(site, "stop", "--yes", expect=2))
        assert f"{taken['run']['who']} holds the lease, and has been running site" in said
        assert lease()["renewed"] > taken["renewed"]
    site.set("worker1", ray_drain_seconds=8)
    site.play()
    latest, killed, *_ = history(site)
    assert (killed["playbook"], killed["outcome"]) == ("site", "interrupted")
    assert latest["outcome"] == "ok"
    assert any(reason.startswith("worker1: update ") for reason in latest["reasons"])
