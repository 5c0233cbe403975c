"""A fleet that the tests' model has deployed, whose answers are kept for the real playbooks."""

import shutil
from pathlib import Path
from typing import Any

from benchmarks.simulation import address_of, write_inventory
from rayfleet._host.calls.apply import Apply
from rayfleet._host.calls.observe import Observe
from rayfleet._host.calls.read_cluster import ReadCluster
from rayfleet._host.wire import messages
from tests.unit.model.machine import Machine
from tests.unit.model.site import Site
from tests.unit.model.world import World


class _LargeWorld(World):  # type: ignore[misc]
    """Keeps each host's last answers, and does not look at all hosts after each action."""

    def __init__(self, names: list[str], folder: Path) -> None:
        super().__init__((), folder)
        for number, name in enumerate(names):
            self.machines[name] = Machine(name, address_of(number), folder, self.gcs)
        self.answers: dict[str, dict[str, object]] = {name: {} for name in names}
        self.is_settled = False

    def call(self, name: str, request: str) -> str:
        answer: str = super().call(name, request)
        if isinstance(call := messages.decode(request), Apply):
            self.is_settled = False
        if isinstance(call, Observe) or (isinstance(call, ReadCluster) and not call.about):
            self.answers[name][type(call).__name__] = messages.decode(answer)
        return answer

    def settle(self) -> None:
        if not self.is_settled:
            super().settle()
        self.is_settled = True

    def _do(self, name: str, action: object) -> Any:
        return self[name].do(action)


def write_inventories(folder: Path, size: int) -> tuple[Path, Path]:
    """Returns one that is as the hosts were deployed, and one with a new label for the last host.

    In each, hosts answer as they were deployed, and the head with the cluster that a run leaves.
    """
    names = [f"host{number}" for number in range(size)]
    (folder / "disks").mkdir(parents=True)
    site = Site(folder / "disks", names[:1])
    site.world, site.routes = _LargeWorld(names, site.folder), {name: name for name in names}
    site.variables = {name: {"ray_resources": {f"{name}_disk": 1, "stream": 4}} for name in names}
    site.deployed()
    answers = site.world.answers

    site.variables[names[-1]]["ray_labels"] = {"rack": "a"}
    as_deployed = answers[names[0]]["ReadCluster"]
    site.deployed()
    edited = write_inventory(folder / "edited", site.variables, answers)
    shutil.rmtree(site.folder)

    del site.variables[names[-1]]["ray_labels"]
    answers[names[0]]["ReadCluster"] = as_deployed
    return write_inventory(folder / "unchanged", site.variables, answers), edited
