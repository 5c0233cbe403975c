"""Putting the report together."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network, ip_address

from rayfleet._change.feature import Look
from rayfleet._declare.offer import hardware_from_labels
from rayfleet._declare.software import PythonVersion
from rayfleet._declare.spec import Fleet, NodeSpec
from rayfleet._features import FEATURES
from rayfleet._findings import DEPLOY, Code, Finding
from rayfleet._host.wire.cluster import Cluster, NoAnswer, Node, offered
from rayfleet._observe.journal import telling_lines
from rayfleet._report import CheckResult, HostReport, Report
from rayfleet._verify import compare, status_notes
from rayfleet._verify.waiting import check_waiting

NEEDS_DIAGNOSIS = (Code.NODE_MISSING, Code.NODE_DEAD, Code.PROBE_FAILED)
_HEAD_MARK = "node:__internal_head__"


def declared_report(fleet: Fleet, names: Collection[str] | None = None) -> Report:
    """What `rayfleet check` shows. A fleet with errors has no numbers worth showing."""
    sound = not any(finding.is_error for finding in fleet.findings)
    chosen = set(fleet.nodes if names is None else names) if sound else set()
    hosts = {n: HostReport(s.role, s.declared({})) for n, s in fleet.nodes.items() if n in chosen}
    totals = compare.expected_totals([host.declared for host in hosts.values()])
    return Report("check", fleet.settings.name, hosts, fleet.findings, totals)


def unchecked_report(fleet: Fleet, names: Collection[str], *findings: Finding) -> Report:
    of_inventory = [*(f for f in fleet.findings if f.is_error), *ignored_input(fleet)]
    return replace(
        declared_report(fleet, names), kind="verify", findings=(*of_inventory, *findings)
    )


def ignored_input(fleet: Fleet) -> list[Finding]:
    """Warnings of what the inventory says to no effect, which may be why a cluster seems right."""
    in_effect = (Code.MORE_UNITS_THAN_CPUS, Code.RESOURCE_CASE, Code.VERSION_UNSUPPORTED)
    return [f for f in fleet.findings if not f.is_error and f.code not in in_effect]


def head_failure(head: str, failure: NoAnswer) -> Finding:
    for feature in FEATURES:
        if cause := feature.explain(head, failure):
            return cause
    message, log = f"Ray is not up: {failure.error.strip()}", telling_lines(failure.journal)
    hint = "Run the site playbook, or look at `journalctl -u ray` there."
    return Finding(Code.HEAD_DOWN, head, message, hint, evidence=log)


def live_report(
    fleet: Fleet,
    cluster: Cluster,
    names: Collection[str],
    *,
    strict: bool = False,
    off: Collection[str] = (),
    is_midway: bool = False,
) -> Report:
    """Compare these hosts. What concerns the whole cluster is judged only if they are all.

    `off` are those that are known to be out of reach. `is_midway` leaves out what is deployed
    only once all nodes are up.
    """
    records = compare.by_name(cluster.nodes)
    chosen = set(names)
    hosts, due = {}, []
    findings: list[Finding] = []
    for name in filter(chosen.__contains__, fleet.nodes):
        spec = fleet.nodes[name]
        live = compare.live_of(records[name])
        declared = spec.declared(hardware_from_labels(live.labels) if live else {})
        note = status_notes.note_on(name, live, cluster)
        checks = {n: CheckResult(c.ok, c.output) for n, c in note.checks.items()} if note else {}
        hosts[name] = HostReport(spec.role, declared, live, checks)
        if not live and (excuse := list(status_notes.excuses(spec, note, is_off=name in off))):
            findings += excuse
            continue
        for_now = replace(hosts[name], declared=status_notes.declared_for_now(declared, live, note))
        due += [for_now] if live or not spec.optional else []
        findings += compare.check_host(name, for_now, records[name])
        if live:
            node = next(node for node in records[name] if node.id == live.node_id)
            findings += _check_node(spec, node, cluster)
            findings += status_notes.check(spec, declared, node, note, cluster)
    findings += _check_head(fleet, cluster)
    look = Look(fleet, cluster, chosen, is_midway)
    for feature in FEATURES:
        findings += feature.verify(look)
    totals = offered(cluster.totals)
    if len(hosts) == len(fleet.members):
        findings += compare.check_strangers(cluster.nodes, chosen)
        findings += compare.check_totals(due, totals)
    findings += check_waiting(cluster.waiting, cluster.nodes, strict=strict)
    expected = compare.expected_totals([host.declared for host in hosts.values()])
    name = fleet.settings.name
    report = Report("verify", name, hosts, tuple(findings), expected, totals, cluster.time)
    report = replace(report, leader=cluster.heads.leader or fleet.head)
    for feature in FEATURES:
        report = feature.describe(report, look)
    return report


def absent_among(names: Collection[str], cluster: Cluster) -> Iterator[Finding]:
    """Warnings for the hosts outside a limited run that have no node."""
    records = compare.by_name(cluster.nodes)
    for name in names:
        for finding in compare.check_presence(name, records.get(name, ())):
            yield replace(finding, severity="warning")


def _check_node(spec: NodeSpec, live: Node, cluster: Cluster) -> Iterator[Finding]:
    if _HEAD_MARK in live.resources and not spec.is_sole_head:
        role = "one of several heads" if spec.is_head else "worker"
        yield _drift(Code.ROLE_DRIFT, spec.name, "its role", role, "head")
    elif spec.is_sole_head and cluster.head_nodes:
        yield _drift(Code.ROLE_DRIFT, spec.name, "its role", "head", "one of several heads")
    elif (
        spec.is_sole_head
        and _HEAD_MARK not in live.resources
        and any(_HEAD_MARK in node.resources for node in cluster.nodes)
    ):
        yield _drift(Code.ROLE_DRIFT, spec.name, "its role", "head", "worker")
    asked = spec.node_ip
    if (
        isinstance(asked, IPv4Address | IPv4Network)
        and not asked.is_loopback  # for which Ray takes another address of its own accord
        and ip_address(live.address) not in IPv4Network(asked)
    ):
        yield _drift(Code.ADDRESS_DRIFT, spec.name, "its address", str(asked), live.address)
    if isinstance(spec.python, PythonVersion) and spec.is_head and cluster.python_version:
        wanted, running = spec.python.version, cluster.python_version
        if not f"{running}.".startswith(f"{wanted}."):
            yield _drift(Code.VERSION_DRIFT, spec.name, "Python", wanted, running)
    if failure := cluster.probe_failures.get(spec.name):
        message = f"is listed as alive, but {failure}"
        yield Finding(Code.PROBE_FAILED, spec.name, message, "Check its load, raylet and firewall.")


def _drift(code: Code, host: str, what: str, expected: str, actual: str) -> Finding:
    message = f"{what} is {actual}, but should be {expected}"
    return Finding(code, host, message, DEPLOY, expected=expected, actual=actual)


def _check_head(fleet: Fleet, cluster: Cluster) -> Iterator[Finding]:
    settings = fleet.settings
    if cluster.cluster and cluster.cluster != settings.name:
        message = f"is the head of the cluster {cluster.cluster}, not of {settings.name}"
        yield Finding(Code.OTHER_CLUSTER, fleet.head, message, "Correct ray_cluster_name.")
    if cluster.ray_version and cluster.ray_version != settings.version:
        yield _drift(Code.VERSION_DRIFT, fleet.head, "Ray", settings.version, cluster.ray_version)
    if cluster.underway:
        message = "a change of version or a rotation of secrets has begun and not ended"
        hint = "If no run is at work on it, run the site playbook, which finishes it."
        yield Finding(Code.ROLLOUT_UNFINISHED, fleet.head, message, hint, "warning")
