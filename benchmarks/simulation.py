"""A generated fleet: observations of bare hosts, and the cluster that they would become."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rayfleet._change.phases import Rollout
from rayfleet._change.request import Request
from rayfleet._declare.fleet import declare
from rayfleet._declare.node import HostVariables
from rayfleet._host.accounts import Accounts
from rayfleet._host.apps.observing import AppsOnHost
from rayfleet._host.common_folders import CommonFolders
from rayfleet._host.credentials.observing import HeldCredentials
from rayfleet._host.distribution import MissingPackages, RebootWish
from rayfleet._host.files.actions import FilesOnHost
from rayfleet._host.firewall import Nftables
from rayfleet._host.in_ray.waiting import split_demands
from rayfleet._host.packages.environments import Installed
from rayfleet._host.runs.lease import Runs
from rayfleet._host.shares import Shares
from rayfleet._host.wire import layout, messages
from rayfleet._host.wire.cluster import Cluster, Node, Waiting
from rayfleet._host.wire.heads import HeadsSeen
from rayfleet._host.wire.observation import File, Hardware, Interpreter, Network, Observation
from rayfleet._observe.host import Host
from rayfleet._packages.lock import Lock, Need
from rayfleet._packages.platform import Platform
from rayfleet._report import Report
from rayfleet._rollout.guard import Guard
from rayfleet._rollout.plan import plan
from rayfleet._verify.head import Head
from rayfleet._verify.report import live_report

PLATFORM = Platform("x86_64", 36, "3.11")
ByHost = Mapping[str, Mapping[str, object]]


def address_of(number: int) -> str:
    return f"198.18.{number // 250}.{number % 250 + 1}"


def bare_host(name: str, address: str) -> Observation:
    return Observation(
        machine=name,
        has_systemd=True,
        hardware=Hardware("x86_64", "glibc 2.36", 16, 64 << 30, 32 << 30, None),
        python=Interpreter("/usr/bin/python3.11", "3.11.2"),
        network=Network([("lo", "127.0.0.1"), ("eth0", address)], [], None, address),
        listeners=[],
        files={},
        claimed=[],
        free={layout.OPT: 1 << 40, layout.HOME: 1 << 40},
        units={},
        answers=[
            Accounts(None, None, "ops"),
            AppsOnHost(),
            CommonFolders(),
            FilesOnHost(),
            HeadsSeen(),
            HeldCredentials(),
            Installed(),
            MissingPackages(),
            Nftables("/usr/sbin/nft", None, [22]),
            RebootWish(False),
            Runs(),
            Shares({}, {}),
        ],
    )


class Simulation:
    def __init__(self, size: int, *, firewall: bool = False) -> None:
        names = [f"host{number}" for number in range(size)]
        self.maps = maps = {name: {f"{name}_disk": 1, "stream": 4} for name in names}
        shared = {"ray_firewall": firewall}
        self.fleet = declare(
            {"ray_head": names[:1], "ray_worker": names[1:]},
            lambda name: HostVariables(name, {"ray_resources": maps[name], **shared}),
        )
        addresses = {name: address_of(n) for n, name in enumerate(names)}
        self.observed = {name: bare_host(name, addresses[name]) for name in names}
        need = Need.of(self.fleet.nodes[names[0]], self.fleet.settings, PLATFORM)
        lock = Lock({need: {f"package{number}": "1.0" for number in range(60)}})
        files = {layout.LOCK: File(0o644, "root", "root", text=lock.to_json())}
        self.observed[names[0]] = replace(self.observed[names[0]], files=files)
        self.hosts = {name: Host.of(name, found) for name, found in self.observed.items()}
        nodes = [Node(n, n, addresses[n], True, maps[n], {"rayfleet/host": n}) for n in names]
        totals: Counter[str] = Counter()
        for resources in maps.values():
            totals.update(resources)
        self.cluster = Cluster(nodes, dict(totals))

    def plan(self) -> Rollout:
        guard = Guard.of(Head(self.fleet, self._read_cluster), self.hosts)
        return plan(self.fleet, Request(list(self.hosts)), self.hosts, guard)

    def _read_cluster(self, *_: object) -> Any:
        return self.cluster

    def compare(self) -> Report:
        report = live_report(self.fleet, self.cluster, self.fleet.nodes)
        if not report.ok:
            raise RuntimeError("the simulated cluster should match")
        return report

    def write_inventory(self, folder: Path) -> Path:
        """One whose hosts answer Ansible with these observations, and the head with the cluster."""
        variables = {name: {"ray_resources": own} for name, own in self.maps.items()}
        answers: dict[str, dict[str, object]] = {
            name: {"Observe": found} for name, found in self.observed.items()
        }
        answers[self.fleet.head]["ReadCluster"] = self.cluster
        return write_inventory(folder, variables, answers)


def write_inventory(folder: Path, variables: ByHost, answers: ByHost) -> Path:
    """One whose hosts give these answers, by the call's name. The first host is the head."""
    folder.mkdir()
    hosts = {}
    for name, own in variables.items():
        for call, answer in _with_those_about_one_host(answers[name]).items():
            result = json.dumps({"answer": messages.encode(answer)})
            (folder / f"{name}.{call}").write_text(result)
        hosts[name] = {**own, "simulated_answer": str(folder / name)}
    head = next(iter(hosts))
    shared = {"ansible_connection": "simulated", "ansible_python_interpreter": "python3"}
    groups = {
        "all": {"vars": shared},
        "ray_head": {"hosts": {head: hosts.pop(head)}},
        "ray_worker": {"hosts": hosts},
    }
    (folder / "hosts.json").write_text(json.dumps(groups))
    return folder / "hosts.json"


def _with_those_about_one_host(answers: Mapping[str, object]) -> dict[str, object]:
    """Adds what a head answers when it is asked about each worker alone."""
    if not isinstance(cluster := answers.get("ReadCluster"), Cluster):
        return dict(answers)
    return {**answers, **{f"ReadCluster.{n.name}": cluster.about([n.name]) for n in cluster.nodes}}


class Backlog:
    """Actors that wait, each of its own class and for its own resource."""

    def __init__(self, count: int) -> None:
        needs = [{f"camera{number}": 1.0} for number in range(count)]
        self.actors = [
            SimpleNamespace(class_name=f"Reader{number}", required_resources=own, label_selector={})
            for number, own in enumerate(needs)
        ]
        self.needs = [{"CPU": 1.0, **own} for own in needs]

    def split(self) -> list[Waiting]:
        return split_demands([(needs, {}, 1) for needs in self.needs], self.actors)
