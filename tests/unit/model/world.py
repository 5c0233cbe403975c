"""Machines, the cluster that they form, and the faults that can befall a run."""

import json
from collections import Counter
from dataclasses import dataclass, replace

from rayfleet._host.apps import observing as apps
from rayfleet._host.calls.apply import Apply, Outcome
from rayfleet._host.calls.examine import Examine
from rayfleet._host.calls.observe import Observe
from rayfleet._host.calls.reach import Reach
from rayfleet._host.calls.read_cluster import ReadCluster
from rayfleet._host.failover import observing as failover
from rayfleet._host.failover.actions import HandOver
from rayfleet._host.node.actions import Start
from rayfleet._host.system.services import Enable, Reboot
from rayfleet._host.wire import layout, messages
from rayfleet._host.wire.cluster import Actor, Cluster, Job, NoAnswer, Node, Note
from rayfleet._host.wire.files import Status
from rayfleet._host.wire.gateway import Gateway, GatewaysSeen
from rayfleet._host.wire.observation import Examination
from rayfleet._host.wire.records import Membership, Record
from tests.unit.apps_on_hosts.peers import Gcs
from tests.unit.model.heads import Election
from tests.unit.model.machine import Machine, Process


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
    def __init__(self, names, folder):
        self.folder, self.machines, self.gcs = folder, {}, Gcs()
        for name in names:
            self.image(name)
        self.jobs, self.actors = [], {}
        self.work_is_unknown = False
        self.broken_versions = set()
        self.faults = []
        self.trips = []
        """Each is a host and a kind of call, or for `Apply` the kinds of its actions."""
        self.most_down = 0
        """Of the workers that were up when this was last set to 0."""
        self.were_up = set()
        self.election = Election(self.machines)
        self.copies_in_use, self.editions_in_use = {}, {}

    def __getitem__(self, name):
        return self.machines[name]

    def image(self, name):
        """Adds a bare machine, or puts one in the place of that of this name."""
        old, new = self.machines.get(name), f"192.0.2.{10 + len(self.machines)}"
        self.machines[name] = Machine(name, old.address if old else new, self.folder, self.gcs)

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
        self.election.hold()
        heads = {layout.FORWARDER: self._leading()} if self.election.leader else {}
        for machine in sorted(running, key=lambda m: m.process.record["role"] != "head"):
            process = machine.process
            is_head = "--head" in process.command
            head = process if is_head else heads.get(process.record["head_ip"])
            keeps_state = (not head or head.resumes) or _has_several(process)
            if process.joined and not keeps_state and not (head and process.joined == head.number):
                machine.launch()
                process = machine.process
            if process and head and self._fits(process, head) and self._is_let_in(process):
                process.joined = process.joined or head.number
                heads |= {machine.address: process} if is_head else {}
        alive = {
            self.node_id(n) for n, m in self.machines.items() if m.process and m.process.joined
        }
        self.jobs = [job for job in self.jobs if job[2] in alive]
        self.actors = {name: a for name, a in self.actors.items() if a.node in alive}

    def _is_let_in(self, process):
        if process.joined is None and "--head" not in process.command:
            heads = (m for m in self.machines.values() if m.process and m.has(layout.MEMBERSHIP))
            copies = filter(None, (Membership.read(head.text(layout.MEMBERSHIP)) for head in heads))
            membership = max(copies, key=lambda copy: copy.serial, default=Membership())
            process.kept_out = membership.objection(
                process.record["name"], process.record["address"]
            )
        return not process.kept_out

    def _leading(self):
        machine = self[self.election.leader]
        record = json.loads(machine.text(layout.RECORD))
        return Process(1, [], record, machine.text(layout.TOKEN), False, None)

    def _fits(self, process, head):
        alike = all(process.record[key] == head.record[key] for key in ("version", "auth", "tls"))
        is_sound = not process.is_broken and process.record["version"] not in self.broken_versions
        return alike and is_sound and process.token == head.token

    def call(self, name, request):
        """Answers a call, both encoded as they travel."""
        machine, call = self[name], messages.decode(request)
        if not machine.is_on:
            raise LostError(f"{name} is off")
        if isinstance(call, Apply):
            return messages.encode(self._apply(name, call.actions))
        self.trips.append((name, type(call).__name__))
        self.settle()
        if (answer := self._answer(machine, call)) is None:
            with machine.entered():
                answer = call.run()
        return messages.encode(answer)

    def _answer(self, machine, call):
        match call:
            case Observe():
                return machine.observe(call, lambda asked: self._answer(machine, asked))
            case failover.FindHeads():
                return self.election.seen_from(machine)
            case Reach():
                with machine.entered():
                    return call.run()
            case Examine():
                return self._examine(machine)
            case ReadCluster():
                return self._cluster(machine, call)
        return None

    def _apply(self, name, actions):
        self.trips.append((name, *(type(action).__name__ for action in actions)))
        answers, vanishes = [], False
        for action in actions:
            effect = self._strike(name, type(action).__name__)
            outcome = (
                Outcome(failure="No space left") if effect == "fails" else self._do(name, action)
            )
            answers += outcome.answers
            if outcome.failure:
                return replace(outcome, answers=answers)
            vanishes |= effect == "vanishes"
        if vanishes:
            self[name].power_off()
        return Outcome(answers)

    def _do(self, name, action):
        machine, election = self[name], self.election
        if isinstance(action, HandOver):
            election.hand_over(action.successors)
            return Outcome()
        if isinstance(action, Reboot) or action == Enable([layout.HEAD_SERVICE], "restart"):
            election.lost += name == election.leader
        outcome = machine.do(action)
        if machine.is_rebooting:
            machine.power_off()
            machine.power_on()
        restarting = {name} if isinstance(action, Start | Reboot) else set()
        down = (self.were_up - self.up()) | (self.were_up & restarting)
        ours = [n for n in down if self[n].is_on and n != next(iter(self.machines))]
        self.most_down = max(self.most_down, len(ours))
        return outcome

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
                raise LostError("gone")
            if fault.effect == "killed":
                raise KilledError
            return fault.effect
        return None

    def _examine(self, machine):
        record = Record.read(machine.text(layout.RECORD))
        return Examination(
            record=record,
            service=machine.unit(),
            journal=["Error: it is broken"],
            token=machine.text(layout.TOKEN),
            ray_version=record and record.version,
            free=1 << 40,
        )

    def _apps(self, asked, leader):
        with leader.entered():
            seen = replace(apps.in_the_gcs(self.gcs, {}), copies_in_use=self.copies_in_use)
            seen = apps.with_this_head(seen, is_standby=False)
        with asked.entered():
            return apps.with_this_head(seen, is_standby=True)

    def _cluster(self, machine, asked):
        heads = self.election.seen_from(machine)
        if heads.listed and not heads.leader:
            return failover.no_leader(heads)
        if not heads.leader and (not machine.process or machine.process.joined is None):
            return NoAnswer("nothing answers", no_gcs=True)
        if asked.work and self.work_is_unknown:
            return NoAnswer("the GCS gave no answer in 8 s")
        record = self._leading().record if heads.leader else machine.process.record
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
                files = Status.read(self[name].text(layout.FILES_STATUS)) or Status()
                notes[called] = Note(
                    id_,
                    process.revision,
                    storage=process.record["storage"],
                    editions=self[name].text(layout.EDITIONS),
                    files=files.held,
                )
        return Cluster(
            nodes,
            dict(sum((Counter(node.resources) for node in nodes), Counter())),
            ray_version=record["version"],
            jobs=[job for job, *_ in self.jobs],
            actors=list(self.actors.values()),
            notes=notes,
            editions_in_use=self.editions_in_use,
            underway=machine.has(layout.UNDERWAY),
            apps=self._apps(machine, self[self.election.leader] if heads.leader else machine),
            heads=heads,
            gateways=self._gateways(machine),
        ).about(asked.about)

    def _gateways(self, machine):
        if not (listed := Gateway.read(machine.text(layout.GATEWAY))):
            return GatewaysSeen()
        up = {m.address: m for m in self.machines.values() if layout.GATEWAY_SERVICE in m.active}
        heads = {name: up[address] for name, address in listed.heads.items() if address in up}
        holders = (name for name, head in heads.items() if layout.ADDRESS_SERVICE in head.active)
        return GatewaysSeen(listed, {n: h.gateway for n, h in heads.items()}, next(holders, None))
