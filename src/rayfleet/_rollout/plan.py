"""From what the hosts answered to a rollout that has passed every guard, or to a refusal."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from rayfleet._components import accounts, apps, cluster, holds, node, packages
from rayfleet._components.context import Context
from rayfleet._components.credentials import Credentials
from rayfleet._components.firewall import Firewall
from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, refuse_errors, some_of
from rayfleet._plan import identity, preflight
from rayfleet._plan.observed import Host
from rayfleet._plan.stored import Underway
from rayfleet._plan.survey import collecting, needs_of, open_supply, survey
from rayfleet._rollout.actions import Start
from rayfleet._rollout.guard import Guard
from rayfleet._rollout.order import Order
from rayfleet._rollout.values import ASKED_FOR, Change, Disruption, Outage, Phase, Request, Rollout

Hosts = Mapping[str, Host]
_MOST_REASONS = 5


def plan(fleet: Fleet, request: Request, hosts: Hosts, guard: Guard) -> Rollout:
    """`hosts` are those of the run that answered, and the head if it did."""
    rollout = _VERBS[request.verb](fleet, request, hosts, guard)
    phases = [_under_old_names(phase, hosts) for phase in rollout.phases]
    refuse_errors(
        finding
        for number, phase in enumerate(phases)
        if phase.outage
        for finding in guard.check(phase.outage, _why(phases[number:]))
    )
    return replace(rollout, phases=phases)


def _converge(fleet: Fleet, request: Request, hosts: Hosts, guard: Guard) -> Rollout:
    reached = [name for name in request.scope if name in hosts]
    held = {name: hold for name in reached if (hold := fleet.nodes[name].hold)}
    supply = open_supply(fleet, hosts[fleet.head])
    surveyed = survey(fleet, hosts, [name for name in reached if name not in held], supply)
    placements = surveyed.placements
    forgets = _forgets(fleet, hosts)

    def is_idle(name: str) -> bool:
        return guard.is_idle(name, everywhere=name == fleet.head and forgets)

    context = Context(fleet, request, hosts, placements, surveyed.head, supply, is_idle)
    credentials, firewall = Credentials.of(context), Firewall.of(context)
    shared = cluster.Shared.of(context, credentials)
    findings = [
        *surveyed.warnings,
        *credentials.check(),
        *shared.check(),
        *firewall.check(
            placements.values(), reaches_all=not request.left_out and not request.as_role
        ),
    ]
    refuse_errors(findings)

    needs = needs_of(placements.values(), fleet, supply.lock)
    supply.cover(needs, whole_cluster=len(placements) == len(fleet.members))
    envs = {name: packages.Choice.of(placed, supply.lock) for name, placed in placements.items()}
    changes = [change for name, why in held.items() for change in holds.changes(hosts[name], why)]
    for name, placed in placements.items():
        with collecting(findings):
            changes += accounts.changes(placed)
            changes += envs[name].changes(context)
            changes += firewall.changes(placed)
            changes += node.changes(placed, context, envs[name].path, credentials.token_checksum)
            changes += apps.changes(placed)
    changes += credentials.changes({name: env.path for name, env in envs.items()})
    changes += packages.lock_changes(context)
    if request.verb == "restart":
        changes += (Change(name, ASKED_FOR, disruption=Disruption.NODE) for name in placements)
    changes = [*shared.changes(changes, forgets=forgets), *changes]
    if changes:
        supply.check_wheelhouse()

    order = _order(fleet, request, hosts, forgets or shared.new_version or shared.new_head)
    phases = order.converge(changes, {name: env.name for name, env in envs.items()}, shared.journal)
    starting = (
        n
        for phase in phases
        for n, work in phase.work.items()
        for a in work
        if isinstance(a, Start)
    )
    refuse_errors([*findings, *(f for n in starting for f in preflight.check_start(placements[n]))])
    if not shared.journal:
        return Rollout(phases, warnings=findings)
    still_owed = cluster.note(Underway(replaces=shared.underway.replaces))
    way_back = order.way_back(list(envs), shared.journal, still_owed)
    return Rollout(phases, way_back, shared.underway.previous, findings)


def _stop(fleet: Fleet, request: Request, hosts: Hosts, guard: Guard) -> Rollout:
    refuse_errors(findings := identity.check(fleet, hosts))
    refuse_errors(guard.check(_of_a_silent_head(fleet, request, hosts)))
    return Rollout(_order(fleet, request, hosts, _forgets(fleet, hosts)).stop(), warnings=findings)


def _remove(fleet: Fleet, request: Request, hosts: Hosts, guard: Guard) -> Rollout:
    refuse_errors(findings := identity.check(fleet, hosts))
    return Rollout(_order(fleet, request, hosts, False).remove(request.scope), warnings=findings)


def _uninstall(fleet: Fleet, request: Request, hosts: Hosts, guard: Guard) -> Rollout:
    findings = identity.check(fleet, hosts)
    if request.confirmed != (name := fleet.settings.name):
        message = f"this removes Ray, its logs and its state from {len(request.scope)} hosts"
        hint = f"If that is meant, name the cluster: `-e ray_confirm={name}`."
        findings.append(Finding(Code.CONFIRMATION_NEEDED, None, message, hint))
    head = hosts.get(fleet.head) if fleet.head in request.scope else None
    missed = [*request.left_out, *(n for n in request.scope if n not in hosts)]
    if head and head.claimed and missed:
        message = (
            f"the head cannot go before its workers, and the run does not reach {some_of(missed)}"
        )
        hint = "Run without --limit. Take a worker that is gone for good out of the inventory."
        findings.append(Finding(Code.WHOLE_CLUSTER_NEEDED, fleet.head, message, hint))
    refuse_errors([*findings, *guard.check(_of_a_silent_head(fleet, request, hosts))])
    return Rollout(_order(fleet, request, hosts, True).uninstall(), warnings=findings)


def _reboot(fleet: Fleet, request: Request, hosts: Hosts, guard: Guard) -> Rollout:
    findings = identity.check(fleet, hosts)
    names = [name for name in request.scope if name in hosts]
    if request.only_if_required:
        message = "has no way that rayfleet knows of to ask for a reboot"
        hint = "Install needs-restarting there, or leave the host out with --limit."
        unknown = (name for name in names if hosts[name].wants_reboot is None)
        findings += (Finding(Code.VALUE_INVALID, name, message, hint) for name in unknown)
        names = [name for name in names if hosts[name].wants_reboot]
    for name in names:
        if not fleet.nodes[name].hold:
            findings += preflight.check_room_to_run(fleet.nodes[name], hosts[name], fleet.settings)
    refuse_errors(findings)
    order = _order(fleet, request, hosts, _forgets(fleet, hosts))
    return Rollout(order.reboot(names, request.reboot_seconds), warnings=findings)


_VERBS: Mapping[str, Callable[[Fleet, Request, Hosts, Guard], Rollout]] = {
    "converge": _converge,
    "restart": _converge,
    "rotate": _converge,
    "stop": _stop,
    "remove": _remove,
    "uninstall": _uninstall,
    "reboot": _reboot,
}


def _order(fleet: Fleet, request: Request, hosts: Hosts, forgets: bool) -> Order:
    return Order(fleet, {name: hosts[name] for name in request.scope if name in hosts}, forgets)


def _forgets(fleet: Fleet, hosts: Hosts) -> bool:
    """Whether the head loses the cluster's state when it stops."""
    old = hosts[fleet.head].record if fleet.head in hosts else None
    return {fleet.settings.head_storage, old and old.storage} != {"disk"}


def _of_a_silent_head(fleet: Fleet, request: Request, hosts: Hosts) -> Outage:
    """Such a head is in no phase, but all its workers going down ends its jobs just the same."""
    return Outage(everything=fleet.head in request.scope and fleet.head not in hosts)


def _under_old_names(phase: Phase, hosts: Hosts) -> Phase:
    """The node of a host that is being renamed has the old name."""

    def widened(outage: Outage) -> Outage:
        records = (hosts[name].record for name in outage.hosts if name in hosts)
        return replace(outage, hosts={*outage.hosts, *(r.name for r in records if r)})

    return replace(phase, outage=widened(phase.outage), guard=widened(phase.guard))


def _why(phases: Sequence[Phase]) -> list[str]:
    """The reasons for the first phase's outage. Those for winding down stand with a later one."""
    reasons = next((phase.reasons for phase in phases if phase.reasons), {})
    return [f"{name}: {'; '.join(why)}" for name, why in reasons.items() if why][:_MOST_REASONS]
