"""The steps that compare the cluster with the inventory, and explain a missing node."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from ansible.utils.display import Display

from rayfleet._ansible import store
from rayfleet._ansible.declaring import read_run
from rayfleet._ansible.step import HostLostError, Result, Run, Step
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors, some_of
from rayfleet._report import Report
from rayfleet._verify import diagnose
from rayfleet._verify import report as reports
from rayfleet._verify.live import Cluster

_READ_SECONDS = 10
_PROBE_SECONDS = 20
_EXAMINE_SECONDS = 20
_GONE_SECONDS = 90  # the head takes about a minute to call a silent node dead


class Comparing(Step):
    """A step that is delegated to the head."""

    def read(self, head: str, probe: Collection[str] = (), *, last_try: bool = True) -> Cluster:
        asked = {"probe": list(probe), "probe_seconds": _PROBE_SECONDS, "last_try": last_try}
        seconds = _READ_SECONDS + 3 * _PROBE_SECONDS * bool(probe)
        answer = self.head_module("_read_cluster", asked, seconds)["cluster"]
        if "error" in answer:
            raise RefusalError(reports.head_failure(head, answer))
        return Cluster.from_dict(answer)

    def compare(
        self, run: Run, names: Sequence[str], wait: float, probe: Collection[str], strict: bool
    ) -> Report:
        """Polls until these hosts match or the time is up."""
        deadline = time.monotonic() + wait
        while True:
            last_try = time.monotonic() >= deadline
            try:
                cluster = self.read(run.fleet.head, probe, last_try=last_try)
            except RefusalError as refusal:
                report = reports.unchecked_report(run.fleet, names, *refusal.findings)
            else:
                report = reports.live_report(run.fleet, cluster, names, strict=strict)
                if report.ok:
                    self.warn(reports.absent_among(run.left_out, cluster))
            if report.ok or last_try:
                return report
            time.sleep(0.5)


class Verify(Comparing):
    """The public module: declares, compares, and returns the report."""

    def act(self, **_: Any) -> Result:
        _, asked = self.validate_argument_spec(
            {
                "wait": {"type": "float", "default": 0},
                "probe": {"type": "bool", "default": False},
                "strict": {"type": "bool", "default": False},
            }
        )
        run = read_run(self)
        refuse_errors(run.fleet.findings)
        if (self._task.delegate_to or self.host) != run.fleet.head:
            hint = 'Add `run_once: true` and `delegate_to: "{{ groups.ray_head[0] }}"`.'
            message = "rayfleet.cluster.verify must run on the head"
            raise RefusalError(Finding(Code.HOST_UNKNOWN, self.host, message, hint))
        probe = run.scope if asked["probe"] and not self._task.check_mode else ()
        report = self.compare(run, run.scope, asked["wait"], probe, asked["strict"])
        failure = {} if report.ok else self.failure(_headline(report), report.findings)
        return {"report": report.to_dict(), **failure}


class Compare(Comparing):
    """If anything is wrong, this names the hosts for Examine, and Conclude fails."""

    def act(
        self,
        hosts: Sequence[str] = (),
        wait: float = 0,
        probe: bool | Sequence[str] = False,
        strict: bool = False,
        **_: Any,
    ) -> Result:
        run = self.current
        names = hosts or run.scope
        lost = sorted(set(names).difference(self.variables["ansible_play_hosts"]))
        probed = names if probe is True else set(probe or ()).difference(lost)
        report = self.compare(run, names, float(wait), probed, strict)
        report = report.with_findings(*map(_lost, lost))
        if report.ok:
            self.publish(report.to_dict())
            self.warn(report.findings)
            Display().display(_success(run, names))
            return {"matches": True}
        causes = reports.NEEDS_DIAGNOSIS
        suspects = sorted(
            {f.host for f in report.findings if f.host and f.code in causes} - {*lost}
        )
        store.put("report", report)
        store.put("suspects", suspects)
        if suspects:
            head = self.head_module("_examine", {}, _EXAMINE_SECONDS)["examined"]
            store.put("head-doors", diagnose.doors(head))
        return {"matches": False, "suspects": suspects}


def _lost(host: str) -> Finding:
    return diagnose.unreachable(host, store.get("lost", host) or "it dropped out of this run")


def _success(run: Run, names: Collection[str]) -> str:
    total, cluster = len(run.fleet.members), run.fleet.settings.name
    if len(names) == total:
        return f"  The cluster {cluster} matches the inventory: all {total} nodes."
    return f"  As declared: {some_of(list(names))} ({len(names)} of the cluster's {total} hosts)."


def _headline(report: Report) -> str:
    if report.live_totals is None:
        return "The cluster could not be checked."
    return "The cluster does not match the inventory."


class Examine(Step):
    def act(self, **_: Any) -> Result:
        try:
            found = self.module("_examine", {"knock": store.get("head-doors")}, _EXAMINE_SECONDS)
            store.put("examined", found["examined"], self.host)
        except HostLostError as error:
            store.put("examined", None, self.host)
            store.put("lost", str(error), self.host)
        return {}


class Conclude(Step):
    """Adds the causes to the report. Delegated to the head, which tries the suspects' ports."""

    def act(self, **_: Any) -> Result:
        report: Report = store.get("report")
        examined = {name: store.get("examined", name) for name in store.get("suspects")}
        doors = [door for found in examined.values() if found for door in diagnose.doors(found)]
        head = {}
        if any(examined.values()):
            head = self.head_module("_examine", {"knock": doors})["examined"]
        causes = [
            diagnose.diagnose(name, found, head) if found else _lost(name)
            for name, found in examined.items()
        ]
        findings = sorted([*report.findings, *causes], key=lambda f: (f.host is None, f.host or ""))
        report = replace(report, findings=tuple(findings))
        self.publish(report.to_dict())
        # Totals only repeat what is said of the hosts.
        shown = [f for f in report.findings if f.code is not Code.TOTALS_DRIFT]
        return self.failure(_headline(report), shown or report.findings)


class AwaitGone(Comparing):
    """Waits until the head lists none of the run's hosts as alive."""

    def act(self, **_: Any) -> Result:
        run, deadline = self.current, time.monotonic() + _GONE_SECONDS
        while alive := [
            n for n in self.read(run.fleet.head).nodes if n.alive and n.name in run.scope
        ]:
            if time.monotonic() > deadline:
                message, hint = "its node is still alive", "Restore SSH to it, or switch it off."
                findings = [Finding(Code.NODE_UNEXPECTED, n.name, message, hint) for n in alive]
                return self.failure("Not every worker has left.", findings)
            time.sleep(1)
        self.warn(
            Finding(
                Code.HOST_UNREACHABLE,
                name,
                "is out of the cluster but was not cleaned, and would rejoin if it came back",
                "Wipe it, or run rotate_secrets once it is out of the inventory.",
                "warning",
            )
            for name in run.scope
            if store.get("lost", name)
        )
        Display().display(f"  Now take {', '.join(run.scope)} out of the inventory, and run site.")
        return {}
