"""Machines in memory, the cluster that they form, and the faults that can befall a run."""

import importlib
import inspect
import json
from collections import Counter
from dataclasses import asdict, dataclass, replace

from rayfleet import _layout as layout
from rayfleet._plan import stored
from rayfleet._verify.live import Actor, Job, Node, Note
from tests.unit.model.machine import ActionError, Machine, Process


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


def _has_several(process):
    return process.record["head_ip"] == layout.FORWARDER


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
        self.leader = None
        self.elections = 0
        """How often a leader was lost, as against having handed over."""
        self.copies_in_use = {}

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
        self._elect()
        heads = {layout.FORWARDER: self._regent()} if self.leader else {}
        for machine in sorted(running, key=lambda m: m.process.record["role"] != "head"):
            process = machine.process
            is_head = "--head" in process.command
            head = process if is_head else heads.get(process.record["head_ip"])
            keeps_state = (head and head.record["storage"] == "disk") or _has_several(process)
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

    def _regents(self):
        parts = {layout.HEAD_SERVICE, *layout.STORE_SERVICES}
        return [name for name, machine in self.machines.items() if parts <= machine.active]

    def _elect(self):
        able = self._regents()
        lists = (stored.Heads.read(self[name].text(layout.HEADS)) for name in able)
        if not able or len(able) < min(heads.majority for heads in lists):
            able = [None]
        if self.leader not in able:
            self.elections += bool(self.leader)
            self.leader = able[0]
        for name, machine in self.machines.items():
            machine.files.pop(layout.LEADING, None)
            if name == self.leader:
                machine.put(layout.LEADING, "")
            if name in able:
                machine.primary = self[self.leader].address

    def _regent(self):
        machine = self[self.leader]
        record = json.loads(machine.text(layout.RECORD))
        return Process(1, [], record, machine.text(layout.TOKEN), False, None)

    def _beacons(self, machine):
        heads = stored.Heads.read(machine.text(layout.HEADS))
        by_address = {self[name].address: name for name in self._regents()}
        heard = {n: by_address.get(a) for n, a in heads.addresses.items()} if heads else {}
        states = {self.leader: "leader"}
        usual = "standby" if self.leader else "waiting"
        return {n: {"state": states.get(m, usual), "why": ""} for n, m in heard.items() if m}

    def _hand_over(self, successors):
        able = [name for name in self._regents() if self[name].address in successors]
        self.leader = self.leader if self.leader in able else able[0]

    def _fits(self, process, head):
        alike = all(process.record[key] == head.record[key] for key in ("version", "auth", "tls"))
        is_sound = not process.is_broken and process.record["version"] not in self.broken_versions
        return alike and is_sound and process.token == head.token

    def call(self, name, call, arguments):
        real = getattr(importlib.import_module(f"module_utils.calls.{call}"), call)
        inspect.signature(real).bind(**arguments)  # or a real host would refuse them
        machine = self[name]
        if not machine.is_on:
            raise LostError(f"{name} is off")
        if call == "apply":
            return self._apply(name, arguments["actions"])
        self.trips.append((name, call))
        self.settle()
        if call == "observe":
            return machine.observe(arguments) | {"beacons": self._beacons(machine)}
        if call == "reach":
            leads = layout.LEADING in machine.files
            return {"boot": f"boot {machine.boots}", "is_head": True, "leads": leads}
        if call == "examine":
            return self._examine(machine)
        return self._cluster(machine, arguments)

    def _apply(self, name, actions):
        self.trips.append((name, *(kind for kind, _ in actions)))
        answers, vanishes = {}, False
        try:
            for kind, arguments in actions:
                vanishes |= self._strike(name, kind)
                if kind == "HandOver":
                    self._hand_over(**arguments)
                    continue
                if kind == "Reboot" or (kind, arguments.get("then")) == ("Enable", "restart"):
                    is_head = kind == "Reboot" or layout.HEAD_SERVICE in arguments["units"]
                    self.elections += is_head and name == self.leader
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
        beacons = self._beacons(machine)
        leader = next((name for name, said in beacons.items() if said["state"] == "leader"), None)
        if layout.HEADS in machine.files and not leader:
            heads = json.loads(machine.text(layout.HEADS))
            return {"error": "no head leads", "no_gcs": True, "heads": heads, "beacons": beacons}
        if not leader and (not machine.process or machine.process.joined is None):
            return {"error": "nothing answers", "no_gcs": True}
        if asked.get("work") and self.work_is_unknown:
            return {"error": "the GCS gave no answer in 8 s"}
        record = self._regent().record if leader else machine.process.record
        head_ip, nodes, notes = record["head_ip"], [], {}
        for name in sorted(self.up()):
            process = self[name].process
            if process.record["head_ip"] == head_ip:
                resources, labels = self[name].offer()
                resources |= {"node:__internal_head__": 1} if "--head" in process.command else {}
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
            "ray_version": record["version"],
            "beacons": beacons,
            "leader": leader,
            "copies_in_use": self.copies_in_use,
            "app_versions": {
                path.rpartition("/")[2].removesuffix(".json"): json.loads(file.text)["version"]
                for path, file in machine.files.items()
                if path.startswith(layout.APPS) and path.endswith(".json")
            },
            "jobs": [asdict(job) for job, *_ in self.jobs],
            "actors": list(map(asdict, self.actors.values())),
            "apps": {unit: asdict(machine.unit(unit)) | {"journal": []} for unit in apps},
            "underway": layout.UNDERWAY in machine.files,
        }
