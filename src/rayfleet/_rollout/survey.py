"""Setting every spec on its host, and refusing with all that stands in the way."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from rayfleet._declare.fleet import shared_addresses
from rayfleet._declare.spec import Fleet, NodeSpec, Settings
from rayfleet._features import FEATURES
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.records import Record
from rayfleet._observe import addresses, identity, ownership, preflight
from rayfleet._observe.host import Host, Hosts
from rayfleet._observe.placement import Placement, platform_of, python_for, record_of
from rayfleet._packages.lock import Lock, Need
from rayfleet._packages.supply import Supply


@frozen
class Survey:
    placements: Mapping[str, Placement]
    head: Record
    """The head as it will be, or as it is if this run leaves it alone."""
    warnings: list[Finding]


def amended(fleet: Fleet, hosts: Hosts) -> Fleet:
    """The fleet, with what the hosts remember of earlier runs."""
    for feature in FEATURES:
        fleet = feature.amend(fleet, hosts)
    return fleet


def check_features(node: NodeSpec, host: Host, settings: Settings) -> Iterator[Finding]:
    """What stands in the way of any feature on one host: others' files, above all."""
    needed = (path for feature in FEATURES for path in feature.needed_paths(node, host, settings))
    yield from ownership.check(host, needed)
    for feature in FEATURES:
        yield from feature.check_host(node, host)


@contextmanager
def collecting(findings: list[Finding]) -> Iterator[None]:
    """Adds a refusal's findings to the list, so that all hosts are heard before one refuses."""
    try:
        yield
    except RefusalError as refusal:
        # One that names no host comes up again for every host.
        findings += [f for f in refusal.findings if f.host or f not in findings]


def survey(fleet: Fleet, hosts: Hosts, targets: Collection[str], supply: Supply) -> Survey:
    head = hosts[fleet.head]
    findings = identity.check(fleet, hosts)
    if fleet.head not in targets:
        _require_deployed(head)
    no_head = addresses.of_head(fleet, head, is_target=fleet.head in targets) is None
    placements = {}
    for name in targets:
        node, host = fleet.nodes[name], hosts[name]
        with collecting(findings):
            findings += preflight.check_host(node, host, fleet.settings)
            findings += check_features(node, host, fleet.settings)
            for feature in FEATURES:
                findings += feature.check_beside_head(host, head, fleet.settings)
            python = python_for(node, host, supply)
            platform = platform_of(host, python)
            if no_head and not node.is_head and node.node_ip is None:
                continue  # its address depends on the head's, whose refusal is reported
            address = addresses.choose(node, host)
            placements[name] = Placement(node, fleet.settings, host, address, python, platform)
            has_workers = len(fleet.members) > 1
            findings += preflight.check_placement(placements[name], has_workers=has_workers)

    record = head.record if fleet.head not in targets else None
    if placed := placements.get(fleet.head):
        ports = placed.node.ports
        way = (layout.FORWARDER, ports["forwarder"]) if placed.node.failover else None
        record = record_of(placed, *way or (placed.address, ports["gcs"]))
    if record:
        findings += preflight.check_pythons(placements.values(), fleet.head, record)
        found = {fleet.head: record.address} | {n: p.address for n, p in placements.items()}
        findings += shared_addresses((name, (address,)) for name, address in found.items())
    refuse_errors(findings)
    assert record is not None  # else the head was refused
    return Survey(placements, record, findings)


def _require_deployed(head: Host) -> None:
    if head.has_our_service and not head.record:
        message = f"its {layout.RECORD} is damaged, and no other file there says what it runs"
        hint = "Include the head in the run, which writes the file again."
        raise RefusalError(Finding(Code.FORMAT_UNKNOWN, head.name, message, hint))
    if not head.record or head.record.role != "head":
        message = "has not been deployed, so workers have nothing to join"
        hint = "Deploy the head first: include it in --limit, or apply the role ray_head."
        raise RefusalError(Finding(Code.HEAD_NOT_READY, head.name, message, hint))


def needs_of(placements: Collection[Placement], fleet: Fleet, lock: Lock) -> dict[Need, list[str]]:
    """What these hosts need, and what the lock holds for those that were not looked at."""
    needs = defaultdict(list)
    for placed in placements:
        for need in placed.needs:
            needs[need].append(placed.name)
    seen = {placed.name for placed in placements}
    platforms = {need.platform for need in lock.sets}
    for node in fleet.nodes.values():
        if node.name in seen:
            continue
        for platform in platforms:
            for need in Need.all_of(node, fleet.settings, platform):
                if need in lock.sets:
                    needs[need].append(node.name)
    return dict(needs)
