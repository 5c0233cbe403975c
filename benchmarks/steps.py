"""Where a run of the site playbook spends its time, from when it prints each task's name."""

import time
from collections.abc import Iterator
from subprocess import DEVNULL, PIPE, STDOUT, Popen

from benchmarks.rig import Rig, Stopwatch, plain_environment

PLANNING = "Starting Ansible, observing and planning"
INSTALLING = "Sending and installing"
STARTING = "Starting Ray"
VERIFYING = "Verifying"
OTHER = "Other tasks"
STEPS = (PLANNING, INSTALLING, OTHER, STARTING, VERIFYING)
_TASKS = {
    "Read the inventory": PLANNING,
    "Look at the": PLANNING,
    "Plan, and fetch": PLANNING,
    "Prepare": INSTALLING,
    "Switch over": STARTING,
    "Compare the cluster": VERIFYING,
}


def time_site(rig: Rig, watch: Stopwatch, work: str) -> None:
    """Notes the whole under `work`, and each step under `work: step`."""
    seconds = dict.fromkeys(STEPS, 0.0)
    step, since = PLANNING, time.monotonic()
    for banner in _banners(rig):
        now = time.monotonic()
        seconds[step] += now - since
        step, since = next((s for task, s in _TASKS.items() if task in banner), OTHER), now
    seconds[step] += time.monotonic() - since
    watch.note(work, sum(seconds.values()))
    for step in STEPS:
        watch.note(f"{work}: {step}", seconds[step])


def _banners(rig: Rig) -> Iterator[str]:
    argv = (rig.bin / "ansible-playbook", "rayfleet.cluster.site", "-i", "hosts.json")
    env, printed = plain_environment() | {"PYTHONUNBUFFERED": "1"}, []
    with Popen(
        argv, cwd=rig.folder, env=env, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, text=True
    ) as play:
        for line in play.stdout or ():
            printed.append(line)
            if line.startswith("TASK ["):
                yield line
    if play.returncode:
        raise RuntimeError(f"{argv} failed:\n{''.join(printed)[-3000:]}")
