"""Machines in memory, the cluster that they form, and the faults that can befall a run."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, replace

from rayfleet import _layout as layout
from rayfleet._verify.live import Actor, Job, Node, Note
from tests.unit.model.machine import ActionError, Machine


class LostError(Exception):
    """The host does not answer."""


class KilledError(BaseException):
    """The controller is no more."""


@dataclass(frozen=True)
class Fault:
    """Strikes once, before an action: the one that `skip` others of its host and kind precede."""

    effect: str  # "fails", "lost", "vanishes" (once its trip has answered) or "killed"
    host: str | None = None
    action: str | None = None
    skip: int = 0


class World:
    def __init__(self, names):
        self.machines = {n: Machine(n, f"192.0.2.{10 + i}") for i, n in enumerate(names)}
        self.jobs, self.actors = [], {}
        self.work_is_unknown = False
        self.broken_versions = set()
        self.faults = []
        self.trips = []
        """Each is a host and a module, or for `_apply` the kinds of its actions."""
        self.most_down = 0
        """Of the workers that were up when this was last set to 0."""
        self.were_up = set()

    def __getitem__(self, name):
        return self.machines[name]

    def run_job(self, name, host="head"):
        self.jobs.append((Job(name, self[host].address), host, self.node_id(host)))

    def run_actor(self, name, host, **fields):
        self.actors[name] = Actor(name, "Counter", self.node_id(host), **fields)

    def node_id(self, name):
        return f"{name}-{self[name].process.number}"

    def up(self):
        self.settle()
        return {n for n, m in self.machines.items() if m.process and m.process.joined is not None}

    def watch(self):
        self.most_down, self.were_up, self.trips = 0, self.up(), []

    def settle(self):
        """What supervisors do by themselves, and the end of the work whose node has gone."""
        running = [m for m in self.machines.values() if m.process]
        heads = {}
        for machine in sorted(running, key=lambda m: m.process.record["role"] != "head"):
            process = machine.process
            is_head = process.record["role"] == "head"
            head = process if is_head else heads.get(process.record["head_ip"])
            keeps_state = head and head.record["storage"] == "disk"
            if process.joined and not keeps_state and not (head and process.joined == head.number):
                machine.launch()
                process = machine.process
            if process and head and self._fits(process, head):
                process.joined = process.joined or head.number
                heads |= {machine.address: process} if is_head else {}
        alive = {
            self.node_id(n) for n, m in self.machines.items() if m.process and m.process.joined
        }
        self.jobs = [job for job in self.jobs if job[2] in alive]
        self.actors = {name: a for name, a in self.actors.items() if a.node in alive}

    def _fits(self, process, head):
        alike = all(process.record[key] == head.record[key] for key in ("version", "auth", "tls"))
        is_sound = not process.is_broken and process.record["version"] not in self.broken_versions
        return alike and is_sound and process.token == head.token

    def module(self, name, module, arguments):
        machine = self[name]
        if not machine.is_on:
            raise LostError(f"{name} is off")
        if module == "_apply":
            return {"applied": self._apply(name, json.loads(arguments["actions"]))}
        self.trips.append((name, module))
        self.settle()
        if module == "_observe":
            return {"observed": machine.observe(arguments)}
        if module == "_reach":
            standing = {"is_head": True, "leads": layout.LEADING in machine.files}
            return {"boot": f"boot {machine.boots}", "standing": standing}
        if module == "_examine":
            return {"examined": self._examine(machine)}
        return {"cluster": self._cluster(machine, arguments)}

    def _apply(self, name, actions):
        self.trips.append((name, *(kind for kind, _ in actions)))
        answers, vanishes = {}, False
        try:
            for kind, arguments in actions:
                vanishes |= self._strike(name, kind)
                answers |= self[name].do(kind, arguments)
                restarting = {name} if kind in ("Start", "Reboot") else set()
                down = (self.were_up - self.up()) | (self.were_up & restarting)
                ours = [n for n in down if self[n].is_on and n != next(iter(self.machines))]
                self.most_down = max(self.most_down, len(ours))
        except ActionError as error:
            return {"answers": answers, "failure": str(error)}
        if vanishes:
            self[name].power_off()
        return {"answers": answers, "failure": None}

    def _strike(self, name, kind):
        for place, fault in enumerate(self.faults):
            if fault.host not in (None, name) or fault.action not in (None, kind):
                continue
            if fault.skip:
                self.faults[place] = replace(fault, skip=fault.skip - 1)
                continue
            del self.faults[place]
            if fault.effect == "lost":
                self[name].power_off()
            errors = {
                "fails": ActionError("No space left"),
                "lost": LostError("gone"),
                "killed": KilledError(),
            }
            if fault.effect in errors:
                raise errors[fault.effect]
            return True
        return False

    def _examine(self, machine):
        record = json.loads(machine.text(layout.RECORD) or "{}")
        return {
            "node": record,
            "service": asdict(machine.unit()),
            "journal": ["Error: it is broken"],
            "token": machine.text(layout.TOKEN),
            "ray_version": record.get("version"),
            "free": 1 << 40,
            "listening": [],
            "knocks": [],
        }

    def _cluster(self, machine, asked):
        if not machine.process or machine.process.joined is None:
            return {"error": "nothing answers", "no_gcs": True}
        if asked.get("work") and self.work_is_unknown:
            return {"error": "the GCS gave no answer in 8 s"}
        head_ip, nodes, notes = machine.process.record["head_ip"], [], {}
        for name in sorted(self.up()):
            process = self[name].process
            if process.record["head_ip"] == head_ip:
                resources, labels = self[name].offer()
                resources |= (
                    {"node:__internal_head__": 1} if process.record["role"] == "head" else {}
                )
                id_, called = self.node_id(name), process.record["name"]
                nodes.append(
                    Node(id_, called, self[name].address, True, resources, labels, idle=True)
                )
                notes[called] = asdict(Note(id_, process.revision))
        apps = [unit for unit in machine.active if unit.startswith("ray-app-")]
        return {
            "nodes": list(map(asdict, nodes)),
            "totals": dict(sum((Counter(node.resources) for node in nodes), Counter())),
            "waiting": [],
            "notes": notes,
            "ray_version": machine.process.record["version"],
            "jobs": [asdict(job) for job, *_ in self.jobs],
            "actors": list(map(asdict, self.actors.values())),
            "apps": {unit: asdict(machine.unit(unit)) | {"journal": []} for unit in apps},
            "underway": layout.UNDERWAY in machine.files,
        }
