"""Whether the nodes of a phase are as they must be for the next one to begin."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from rayfleet._change.feature import Look
from rayfleet._change.phases import Gate, Phase
from rayfleet._features import FEATURES
from rayfleet._findings import Code, Finding
from rayfleet._host.wire.cluster import Cluster
from rayfleet._report import Report
from rayfleet._verify.head import FORGETTING_SECONDS, Head
from rayfleet._verify.report import live_report

# What is wrong with a node whatever the inventory says, which may name another version.
_OF_LIFE = {
    Code.NODE_MISSING,
    Code.NODE_DEAD,
    Code.NODE_DRAINING,
    Code.NODE_DUPLICATED,
    Code.PROBE_FAILED,
    Code.STANDBY_DOWN,
}
_OF_APPS = {Code.APP_DOWN, Code.APP_STARTING, Code.APP_TAKEN_BACK}
_AFTER_A_BOOT = 4  # times the usual wait


def judge(head: Head, phase: Phase, settle: float, version: str | None) -> Report | None:
    """Waits at a phase's gate, if it has one. `version` is the Ray that must run, if any."""
    gate, names = phase.gate, phase.gated
    if gate is Gate.OPEN or not names:
        return None

    def not_as_declared(cluster: Cluster, report: Report) -> Iterator[Finding]:
        yield from report.findings
        yield from _unsteady(Look(head.fleet, cluster, names), phase)

    if gate is Gate.AS_DECLARED:
        judged = _finding(head, names, not_as_declared)
        return head.compare(names, settle, names, judged, is_about_them_alone=not phase.services)
    if gate is Gate.APPS_HEALTHY:
        return head.compare(names, settle, judge=lambda cluster: _on_apps(head, cluster, names))
    if gate is Gate.LED:
        return head.compare((), 2 * settle, judge=_finding(head, (), _led_by(names)))
    if gate is Gate.GONE:
        return head.compare(
            names, FORGETTING_SECONDS, judge=_finding(head, names, _still_alive(names))
        )

    def not_alive(cluster: Cluster, report: Report) -> Iterator[Finding]:
        yield from (f for f in report.findings if f.code in _OF_LIFE)
        yield from _unsteady(Look(head.fleet, cluster, names), phase)
        if version not in (None, cluster.ray_version):
            message = f"runs Ray {cluster.ray_version}, not {version}"
            yield Finding(Code.VERSION_DRIFT, head.fleet.head, message, "Run the site playbook.")

    wait, judged = _AFTER_A_BOOT * settle, _finding(head, names, not_alive)
    return head.compare(names, wait, names, judged, is_about_them_alone=not phase.services)


Finder = Callable[[Cluster, Report], Iterator[Finding]]


def _finding(head: Head, names: Collection[str], find: Finder) -> Callable[[Cluster], Report]:
    def report_on(cluster: Cluster) -> Report:
        report = live_report(head.fleet, cluster, names, is_midway=True)
        return replace(report, findings=tuple(find(cluster, report)))

    return report_on


def _on_apps(head: Head, cluster: Cluster, names: Collection[str]) -> Report:
    report = live_report(head.fleet, cluster, names)
    return replace(report, findings=tuple(f for f in report.findings if f.code in _OF_APPS))


def _unsteady(look: Look, phase: Phase) -> Iterator[Finding]:
    for feature in FEATURES:
        yield from feature.unsteady(look, phase.services)


def _led_by(names: Collection[str]) -> Finder:
    def find(cluster: Cluster, _: Report) -> Iterator[Finding]:
        if cluster.heads.leader not in names:
            message, hint = "still leads", "Look at `journalctl -u ray-sentinel` there."
            yield Finding(Code.ROLE_DRIFT, cluster.heads.leader, message, hint)

    return find


def _still_alive(names: Collection[str]) -> Finder:
    message, hint = "its node is still alive", "Restore SSH to it, or switch it off."
    return lambda cluster, _: (
        Finding(Code.NODE_UNEXPECTED, node.name, message, hint)
        for node in cluster.nodes
        if node.alive and node.name in names
    )
