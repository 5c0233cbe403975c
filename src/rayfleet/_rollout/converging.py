"""Gathers every component's changes, for `site`, `restart` and `rotate_secrets`."""

from collections.abc import Mapping

from rayfleet._components import accounts, apps, cluster, holds, node, packages, shares, system
from rayfleet._components.context import Context
from rayfleet._components.copies import Copies
from rayfleet._components.credentials import Credentials
from rayfleet._components.failover import Failover
from rayfleet._components.firewall import Firewall
from rayfleet._declare.spec import Fleet
from rayfleet._findings import RefusalError, refuse_errors
from rayfleet._plan import preflight
from rayfleet._plan.observed import Host
from rayfleet._plan.stored import Underway
from rayfleet._plan.survey import collecting, keeping_serve, needs_of, open_supply, survey
from rayfleet._rollout.guard import Guard
from rayfleet._rollout.order import Order, head_forgets
from rayfleet._rollout.passing import with_offers
from rayfleet._rollout.staged import Staged
from rayfleet._rollout.values import (
    ASKED_FOR,
    Change,
    Disruption,
    Request,
    Rollout,
    Stage,
)

Hosts = Mapping[str, Host]


def plan(fleet: Fleet, request: Request, hosts: Hosts, guard: Guard) -> Rollout:
    try:
        return _plan_fully(keeping_serve(fleet, hosts), request, hosts, guard)
    except RefusalError as refusal:
        if request.is_second_plan or not system.may_cure(refusal.findings, hosts):
            findings = (system.with_python_at_hand(f, hosts.values()) for f in refusal.findings)
            raise RefusalError(*findings) from None
    names = (name for name in request.scope if name in hosts and not fleet.nodes[name].hold)
    first = Staged([change for name in names for change in system.changes(hosts[name])], None)
    return Rollout([first.phase("Install system packages", Stage.PREPARE)], is_partial=True)


def _plan_fully(fleet: Fleet, request: Request, hosts: Hosts, guard: Guard) -> Rollout:
    reached = [name for name in request.scope if name in hosts]
    held = {name: hold for name in reached if (hold := fleet.nodes[name].hold)}
    supply = open_supply(fleet, hosts)
    surveyed = survey(fleet, hosts, [name for name in reached if name not in held], supply)
    placements = surveyed.placements
    forgets = head_forgets(fleet, hosts)

    def is_idle(name: str) -> bool:
        return guard.is_idle(name, everywhere=name == fleet.head and forgets)

    context = Context(
        fleet, request, hosts, placements, surveyed.head, supply, is_idle, guard.known_work
    )
    credentials, firewall = Credentials.of(context), Firewall.of(context)
    failover = Failover.of(context, credentials.replaces)
    shared = cluster.Shared.of(context, credentials, failover.differences())
    findings = [
        *surveyed.warnings,
        *credentials.check(),
        *shared.check(),
        *failover.check(),
        *(finding for placed in placements.values() for finding in apps.check(placed)),
        *shares.check(context),
        *firewall.check(
            placements.values(), reaches_all=not request.left_out and not request.as_role
        ),
    ]
    refuse_errors(findings)

    needs = needs_of(placements.values(), fleet, supply.lock)
    supply.cover(needs, whole_cluster=len(placements) == len(fleet.members))
    envs = {name: packages.Choice.of(placed, supply.lock) for name, placed in placements.items()}
    copies = Copies(context)
    changes = [change for name, why in held.items() for change in holds.changes(hosts[name], why)]
    for name, placed in placements.items():
        with collecting(findings):
            changes += system.changes(placed.host)
            changes += accounts.changes(placed)
            changes += envs[name].changes(context)
            changes += firewall.changes(placed)
            changes += node.changes(placed, context, envs[name].path, credentials.token_checksum)
            changes += failover.changes(placed, envs[name].path)
            changes += copies.changes(placed)
            changes += apps.changes(placed)
    changes += credentials.changes({name: env.path for name, env in envs.items()})
    changes += failover.credential_changes()
    changes += shares.changes(context)
    changes += packages.lock_changes(context)
    if request.verb == "restart":
        changes += (Change(name, ASKED_FOR, disruption=Disruption.NODE) for name in placements)
    changes = [*shared.changes(changes, forgets=forgets), *changes]
    if changes:
        supply.check_wheelhouse()

    order = Order.of(fleet, request, hosts, forgets=shared.new_version or shared.new_head)
    phases = order.converge(changes, {name: env.name for name, env in envs.items()}, shared.journal)
    if not fleet.settings.tls:  # with it, nothing is to travel in the clear that need not
        phases = with_offers(phases, {name: placed.address for name, placed in placements.items()})
    starting = [name for phase in phases for name in phase.starts]
    refuse_errors([*findings, *(f for n in starting for f in preflight.check_start(placements[n]))])
    if not shared.journal:
        return Rollout(phases, warnings=findings)
    still_owed = cluster.note(Underway(replaces=shared.underway.replaces))
    way_back = order.way_back(list(envs), shared.journal, still_owed)
    return Rollout(phases, way_back, shared.underway.previous, findings)
