"""A generated fleet: observations of bare hosts, and the cluster that they would become."""

import json
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ansible_collections.rayfleet.cluster.plugins.module_utils import cluster_probe
from rayfleet import _layout as layout
from rayfleet._declare.fleet import declare
from rayfleet._declare.node import HostVariables
from rayfleet._packages.lock import Lock, Need
from rayfleet._packages.platform import Platform
from rayfleet._plan.observed import Accounts, File, Hardware, Host, Network
from rayfleet._report import Report
from rayfleet._rollout.guard import Guard
from rayfleet._rollout.plan import plan
from rayfleet._rollout.values import Request, Rollout
from rayfleet._verify.head import Head
from rayfleet._verify.live import Cluster, Node
from rayfleet._verify.report import live_report

PLATFORM = Platform("x86_64", 36, "3.11")


def bare_host(name: str, address: str, **changes: Any) -> Host:
    host = Host(
        name=name,
        machine=name,
        has_systemd=True,
        hardware=Hardware("x86_64", "glibc 2.36", 16, 64 << 30, 32 << 30, None),
        python={"path": "/usr/bin/python3.11", "version": "3.11.2"},
        network=Network([("lo", "127.0.0.1"), ("eth0", address)], [], None, address),
        listeners=[],
        accounts=Accounts(None, None, "ops", [], []),
        files={},
        free={layout.OPT: 1 << 40, layout.HOME: 1 << 40},
        envs={},
        wheels=[],
        pythons=[],
        units={},
        claimed=[],
        strangers=[],
        token_flaw=None,
        certificate=None,
        trusted=None,
        authority=None,
        firewall=None,
    )
    return replace(host, **changes)


class Simulation:
    def __init__(self, size: int, *, firewall: bool = False) -> None:
        names = [f"host{number}" for number in range(size)]
        self.maps = maps = {name: {f"{name}_disk": 1, "stream": 4} for name in names}
        shared = {"ray_firewall": firewall}
        self.fleet = declare(
            {"ray_head": names[:1], "ray_worker": names[1:]},
            lambda name: HostVariables(name, {"ray_resources": maps[name], **shared}),
        )
        addresses = {name: f"198.18.{n // 250}.{n % 250 + 1}" for n, name in enumerate(names)}
        found = {"nft": "/usr/sbin/nft"}
        self.hosts = {name: bare_host(name, addresses[name], firewall=found) for name in names}
        need = Need.of(self.fleet.nodes[names[0]], self.fleet.settings, PLATFORM)
        lock = Lock({need: {f"package{number}": "1.0" for number in range(60)}})
        files = {layout.LOCK: File(0o644, "root", "root", text=lock.to_json())}
        self.hosts[names[0]] = replace(self.hosts[names[0]], files=files)
        nodes = [Node(n, n, addresses[n], True, maps[n], {"rayfleet/host": n}) for n in names]
        totals: Counter[str] = Counter()
        for resources in maps.values():
            totals.update(resources)
        self.cluster = Cluster(nodes, dict(totals))

    def plan(self) -> Rollout:
        guard = Guard.of(Head(self.fleet, lambda *_: asdict(self.cluster)), self.hosts)
        return plan(self.fleet, Request(list(self.hosts)), self.hosts, guard)

    def compare(self) -> Report:
        report = live_report(self.fleet, self.cluster, self.fleet.nodes)
        if not report.ok:
            raise RuntimeError("the simulated cluster should match")
        return report

    def write_inventory(self, folder: Path) -> Path:
        """One whose hosts answer Ansible with these observations, and the head with the cluster."""
        folder.mkdir()
        hosts = {}
        for name, host in self.hosts.items():
            answers = {"observe": asdict(host)}
            del answers["observe"]["name"]
            if name == self.fleet.head:
                answers["read_cluster"] = asdict(self.cluster)
            for call, answer in answers.items():
                (folder / f"{name}.{call}").write_text(json.dumps({"answer": answer}))
            hosts[name] = {"ray_resources": self.maps[name], "simulated_answer": str(folder / name)}
        shared = {"ansible_connection": "simulated", "ansible_python_interpreter": "python3"}
        groups = {
            "all": {"vars": shared},
            "ray_head": {"hosts": {self.fleet.head: hosts.pop(self.fleet.head)}},
            "ray_worker": {"hosts": hosts},
        }
        (folder / "hosts.json").write_text(json.dumps(groups))
        return folder / "hosts.json"


class Backlog:
    """Actors that wait, each of its own class and for its own resource."""

    def __init__(self, count: int) -> None:
        needs = [{f"camera{number}": 1.0} for number in range(count)]
        self.actors = [
            SimpleNamespace(class_name=f"Reader{number}", required_resources=own, label_selector={})
            for number, own in enumerate(needs)
        ]
        self.needs = [{"CPU": 1.0, **own} for own in needs]

    def split(self) -> list[dict[str, Any]]:
        return cluster_probe.split_demands([(needs, {}, 1) for needs in self.needs], self.actors)
