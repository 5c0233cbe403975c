"""What people are shown of a report, and in which order. The table and the page lay it out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal

from rayfleet._findings import Code, Finding, Status, for_reading
from rayfleet._host.frozen import frozen
from rayfleet._render.text import counted
from rayfleet._report import SIZE_RESOURCES, AppReport, HostReport, Report, format_quantity

Level = Literal["error", "warning", "ok"]

ABSENT = "-"
BUILT_IN = ("CPU", "GPU", *SIZE_RESOURCES)
_DETECTED = ("CPU", *SIZE_RESOURCES)
_OWN_LABELS = ("rayfleet/", "ray.io/")
_WORST_FIRST: tuple[Level, ...] = ("error", "warning", "ok")
_AWAY = {Code.HOST_HELD: "on hold", Code.HOST_OFF: "off", Code.CHECK_FAILED: "out"}

# A resource, a label and an app may share a name, so a subject alone does not say which is meant.
_ABOUT_LABELS = {Code.LABEL_DRIFT, Code.LABEL_INVALID}
_ABOUT_RESOURCES = {
    Code.DOES_NOT_FIT,
    Code.GPUS_MISSING,
    Code.MORE_UNITS_THAN_CPUS,
    Code.OBJECT_STORE_TOO_LARGE,
    Code.QUANTITY_INVALID,
    Code.RESOURCE_CASE,
    Code.RESOURCE_EXTRA,
    Code.RESOURCE_MISSING,
    Code.RESOURCE_NAME_INVALID,
    Code.RESOURCE_QUANTITY,
    Code.RESOURCE_SHRINKING,
    Code.SIZE_INVALID,
    Code.TOTALS_DRIFT,
}


@frozen
class Resource:
    name: str
    level: Level
    declared: str
    live: str
    in_use: str
    usage: float | None
    """The share in use, from 0 to 1, or None if none of the resource is live."""
    derivation: str = ""


@frozen
class Label:
    name: str
    level: Level
    declared: str | None
    live: str | None

    @property
    def value(self) -> str | None:
        return self.declared if self.live is None else self.live


@frozen
class Host:
    name: str
    level: Level
    state: str
    role: str
    address: str | None
    """None if the host has no live node."""
    codes: list[str]
    resources: list[Resource]
    labels: list[Label]
    environments: list[str]
    """The named ones."""


@frozen
class App:
    name: str
    level: Level
    state: str
    details: list[str]


@frozen
class View:
    title: str
    checked_at: str | None
    has_live: bool
    """Whether the cluster answered. If not, nothing is known of any node."""
    hosts: list[Host]
    totals: list[Resource]
    apps: list[App]
    findings: list[Finding]
    level: Level
    verdict: str
    summary: str


def view_of(report: Report) -> View:
    by_host: defaultdict[str | None, list[Finding]] = defaultdict(list)
    for finding in report.findings:
        by_host[finding.host].append(finding)
    hosts = [_host(report, name, by_host[name]) for name in report.hosts]
    hosts.sort(key=lambda host: (_WORST_FIRST.index(host.level), host.role == "worker"))
    verdict, summary = _verdict(report)
    return View(
        title=f"Cluster {report.cluster}" if report.cluster else "Cluster",
        checked_at=_time(report.checked_at),
        has_live=report.live_totals is not None,
        hosts=hosts,
        totals=_totals(report, by_host[None]),
        apps=[_app(name, app, report.findings) for name, app in report.apps.items()],
        findings=sorted(for_reading(report.findings), key=lambda finding: not finding.is_error),
        level=_worst(report.findings),
        verdict=verdict,
        summary=summary,
    )


def _time(timestamp: float | None) -> str | None:
    if timestamp is None:
        return None
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _worst(findings: Iterable[Finding]) -> Level:
    severities = {finding.severity for finding in findings}
    return next((level for level in _WORST_FIRST if level in severities), "ok")


def _marks(findings: Iterable[Finding], codes: set[Code]) -> dict[str, Level]:
    """The worst severity found for each subject."""
    errors_last = sorted(findings, key=lambda finding: finding.is_error)
    return {f.subject: f.severity for f in errors_last if f.subject and f.code in codes}


def _host(report: Report, name: str, findings: Sequence[Finding]) -> Host:
    host = report.hosts[name]
    level = _worst(findings)
    return Host(
        name=name,
        level=level,
        state=_state(report, host, level, findings),
        role="head, leader" if name == report.leader and _has_standbys(report) else host.role,
        address=host.live.address if host.live else None,
        codes=list(dict.fromkeys(finding.code.value for finding in findings)),
        resources=_resources(
            host.declared.resources,
            host.live.resources if host.live else None,
            host.live.in_use if host.live else {},
            _marks(findings, _ABOUT_RESOURCES),
            host.declared.derivations,
        ),
        labels=_labels(host, _marks(findings, _ABOUT_LABELS)),
        environments=[name for name in host.environments if name != "default"],
    )


def _has_standbys(report: Report) -> bool:
    return sum(host.role == "head" for host in report.hosts.values()) > 1


def _app(name: str, app: AppReport, findings: Sequence[Finding]) -> App:
    details = [f"version {app.version}"] if app.version else []
    for deployment, hosts in app.replicas.items():
        places = ", ".join(f"{count} on {host}" for host, count in hosts.items())
        details.append(f"{deployment}: {places or 'no replica'}")
    if run := app.last_run:
        details.append(f"last run {_time(run.started)}: {run.result or 'still running'}")
    if app.kind == "schedule":
        details.append(f"next run {_time(app.next_run) or 'never'}")
    own = (f for f in findings if f.subject == name and f.code.startswith("app-"))
    return App(name, _worst(own), app.state, details)


def _state(report: Report, host: HostReport, level: Level, findings: Sequence[Finding]) -> str:
    if report.kind == "check":
        return level
    if report.live_totals is None:
        return "not checked"
    if host.live is None:
        return next((_AWAY[f.code] for f in findings if f.code in _AWAY), "no node")
    if host.live.draining:
        return "draining"
    return "drift" if level == "error" else level


def _totals(report: Report, findings: Sequence[Finding]) -> list[Resource]:
    declared, live = report.declared_totals, report.live_totals
    in_use: Counter[str] = Counter()
    for host in report.hosts.values():
        in_use.update(host.live.in_use if host.live else {})
    if live is not None:
        declared = {n: q for n, q in declared.items() if q is not None or n not in _DETECTED}
        live = {name: quantity for name, quantity in live.items() if not name.startswith("node:")}
    return _resources(declared, live, in_use, _marks(findings, _ABOUT_RESOURCES), {})


def _resources(
    declared: Mapping[str, int | None],
    live: Mapping[str, float] | None,
    in_use: Mapping[str, float],
    marks: Mapping[str, Level],
    derivations: Mapping[str, str],
) -> list[Resource]:
    # Ray leaves out a resource of which a node has none.
    zeros = {name: 0.0 for name, quantity in declared.items() if quantity == 0}
    offered = {} if live is None else {**zeros, **live}
    resources = []
    for name in dict.fromkeys([*BUILT_IN, *declared, *offered]):
        if name not in declared and name not in offered:
            continue
        has, used = offered.get(name), in_use.get(name, 0)
        declared_text, live_text, used_text = _figures(name, declared.get(name), has, used)
        if name not in declared:
            declared_text = "auto" if name in _DETECTED else ABSENT
        resources.append(
            Resource(
                name=name,
                level=marks.get(name, "ok"),
                declared=declared_text,
                live=ABSENT if has is None else live_text,
                in_use=ABSENT if has is None else used_text,
                usage=min(max(used / has, 0), 1) if has else None,
                derivation=derivations.get(name, ""),
            )
        )
    return sorted(resources, key=lambda resource: _WORST_FIRST.index(resource.level))


def _figures(resource: str, *quantities: float | None) -> list[str]:
    """Quantities to be read side by side: in bytes, if rounding would make unlike sizes alike."""
    texts = ["0" if q == 0 else format_quantity(resource, q) for q in quantities]
    if resource in SIZE_RESOURCES and len(set(texts)) < len(set(quantities)):
        return [f"{q:.0f}B" if q else text for q, text in zip(quantities, texts, strict=True)]
    return texts


def _labels(host: HostReport, marks: Mapping[str, Level]) -> list[Label]:
    declared = {n: "?" if value is None else value for n, value in host.declared.labels.items()}
    live = host.live.labels if host.live else {}
    return [
        Label(name, marks.get(name, "ok"), declared.get(name), live.get(name))
        for name in declared | live
        if name in marks or not name.startswith(_OWN_LABELS)
    ]


def _verdict(report: Report) -> tuple[str, str]:
    errors = [finding for finding in report.findings if finding.is_error]
    hosts = counted(len(report.hosts), "host")
    if errors:
        summary = counted(len(errors), "error")
        affected = len(report.hosts.keys() & {finding.host for finding in errors})
        if affected and report.status is not Status.COULD_NOT_CHECK:
            summary += f", {affected} of {hosts} affected"
    elif report.kind == "check":
        summary = f"the inventory of {hosts} is valid"
    else:
        live = sum(host.live is not None for host in report.hosts.values())
        summary = f"{counted(live, 'host')} live as declared"
        if away := len(report.hosts) - live:
            summary += f", {away} away"
    if warnings := len(report.findings) - len(errors):
        summary += f", {counted(warnings, 'warning')}"
    if report.kind == "check" and report.status is Status.DRIFT:
        return "DOES NOT FIT", summary
    return report.status.name.replace("_", " "), summary
