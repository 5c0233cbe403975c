"""A fleet on paper: plan for it, pretend that the plan was applied, and plan again."""

import shlex
from dataclasses import replace

import pytest

from benchmarks.simulation import PLATFORM, bare_host
from rayfleet import _digest
from rayfleet._declare.fleet import declare
from rayfleet._declare.node import HostVariables
from rayfleet._findings import RefusalError, refuse_errors
from rayfleet._packages.lock import Lock, Need
from rayfleet._plan import layout
from rayfleet._plan.fleet import Request, plan_fleet
from rayfleet._plan.observed import File, Unit

NAMES = ("head", "w1", "w2")
TOKEN = File(0o640, "root", "ray", checksum=_digest.of_text("the-token"))


def _exec_start(unit):
    lines = unit.partition("ExecStart=")[2].partition("\nEnvironment")[0]
    return shlex.split(lines.replace("\\\n", " "))


class Paper:
    def __init__(self):
        self.shared = {}
        self.variables = {name: {} for name in NAMES}
        self.hosts = {n: bare_host(n, f"192.0.2.{10 + i}") for i, n in enumerate(NAMES)}
        self.jobs = []

    def alter(self, name, **changes):
        self.hosts[name] = replace(self.hosts[name], **changes)

    def alter_file(self, name, path, **changes):
        files = self.hosts[name].files
        self.alter(name, files={**files, path: replace(files[path], **changes)})

    def alter_unit(self, name, **changes):
        self.alter(name, units={layout.SERVICE: replace(self.hosts[name].unit(), **changes)})

    def plan(self, targets=NAMES, **request):
        fleet = declare(
            {"ray_head": NAMES[:1], "ray_worker": NAMES[1:]},
            lambda name: HostVariables(name, self.shared | self.variables[name]),
        )
        refuse_errors(fleet.findings)
        # A lock that covers every need, so that no index is asked.
        needs = {Need.of(node, fleet.settings, PLATFORM) for node in fleet.nodes.values()}
        lock = Lock({need: {"ray": fleet.settings.version} for need in needs}).to_json()
        on_head = File(0o644, "root", "root", None, _digest.of_text(lock), lock)
        self.alter("head", files={**self.hosts["head"].files, layout.LOCK: on_head})
        return plan_fleet(fleet, self.hosts, Request(targets, **request), lambda: self.jobs)

    def refusals(self, *arguments, **request):
        with pytest.raises(RefusalError) as refusal:
            self.plan(*arguments, **request)
        return {(finding.host, finding.code) for finding in refusal.value.findings}

    def apply(self, *, restart=True):
        for name, plan in self.plan().hosts.items():
            host = self.hosts[name]
            written = {
                e.path: File(e.mode, e.owner, e.group, e.target, e.checksum, e.content)
                for e in plan.entries
            }
            files = {**host.files, **written, layout.TOKEN: TOKEN}
            version = self.shared.get("ray_version", "2.61.0")
            self.alter(
                name,
                files=files,
                envs={**host.envs, plan.env: [f"ray-{version}"]},
                accounts=replace(host.accounts, service_uid=999, members=["ops"]),
            )
            if restart:
                unit = Unit(True, "active", True, command=_exec_start(files[layout.UNIT].text))
                read = {path: files[path].checksum for path in layout.INPUTS if path in files}
                self.alter(name, units={layout.SERVICE: unit}, started_with=read)
        return self


def changing(plan):
    return {name for name, host in plan.hosts.items() if host.reasons}


def restarting(plan):
    return {name for name, host in plan.hosts.items() if host.restart}


def content(plan, name, path=layout.UNIT):
    return next(entry.content for entry in plan.hosts[name].entries if entry.path == path)
