"""The plan for the whole run: who restarts, in which order, and what must not happen at all."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors, some_of
from rayfleet._packages.supply import Supply
from rayfleet._plan import layout
from rayfleet._plan.credentials import Credentials
from rayfleet._plan.entries import Entry, differing
from rayfleet._plan.firewall import Firewall
from rayfleet._plan.host import HostPlan, plan_host
from rayfleet._plan.install import prepare_install
from rayfleet._plan.observed import Host, Record
from rayfleet._plan.placement import env_prefix
from rayfleet._plan.preflight import check_room
from rayfleet._plan.survey import Survey, needs_of, open_supply, survey

_VERSION = "the Ray or Python version"


@dataclass(frozen=True)
class Request:
    targets: Sequence[str]
    """The hosts to converge, all of which were observed."""
    left_out: Collection[str] = ()
    """The cluster's hosts that --limit excludes."""
    verb: Literal["converge", "restart", "rotate"] = "converge"
    as_role: bool = False
    """A role converges its own hosts, and leaves batches and going back to its playbook."""
    outbox: Path | None = None
    """Where to pack what is sent to hosts. None in check mode, which downloads nothing."""


@dataclass(frozen=True)
class Plan:
    hosts: Mapping[str, HostPlan]
    lock: list[Entry]
    together: bool
    """The whole cluster goes down, and comes up again."""
    can_go_back: bool
    new_authority: bool
    warnings: list[Finding]

    @property
    def winds_down(self) -> bool:
        """Something must be stopped first. A cluster that is down already is only started."""
        running = (host.wind_down.node or host.wind_down.apps for host in self.hosts.values())
        return self.together and any(running)


def plan_fleet(
    fleet: Fleet, hosts: Mapping[str, Host], request: Request, jobs: Callable[[], Sequence[str]]
) -> Plan:
    """`jobs` lists the running jobs, and is called only if they are at stake."""
    head = hosts[fleet.head]
    supply = open_supply(fleet, head)
    surveyed = survey(fleet, hosts, request.targets, supply)
    placements = surveyed.placements
    credentials = Credentials.of(fleet.settings, head, rotate=request.verb == "rotate")
    addresses = {fleet.head: surveyed.head.address} | {n: p.address for n, p in placements.items()}
    firewall = Firewall.of(fleet, head, addresses)
    shared = _shared_changes(fleet, head, surveyed.head, credentials)
    reaches_all = not request.left_out and not request.as_role
    refuse_errors(
        [
            *_check_reach(fleet, request, shared),
            *firewall.check(placements.values(), reaches_all=reaches_all),
        ]
    )

    needs = needs_of(placements.values(), fleet, supply.lock)
    supply.cover(needs, whole_cluster=len(placements) == len(fleet.members))
    plans = {
        name: plan_host(placed, surveyed.head, supply.lock, credentials, firewall)
        for name, placed in placements.items()
    }
    together = _order_restarts(fleet, plans, request, shared, head)
    if together and not fleet.settings.interrupt_jobs:
        refuse_while_running(jobs(), fleet.head, plans[fleet.head].reasons)
    _prepare_installs(plans, surveyed, supply, request)
    return Plan(
        hosts=plans,
        lock=differing([Entry(layout.LOCK, content=supply.lock.to_json())], head),
        together=together,
        can_go_back=_VERSION in shared and not request.as_role,
        new_authority=request.verb == "rotate",
        warnings=surveyed.warnings,
    )


def _shared_changes(fleet: Fleet, head: Host, to_be: Record, credentials: Credentials) -> list[str]:
    """Changes that no host can make alone, since old and new cannot be in one cluster."""
    old, settings = head.record, fleet.settings
    if not old:
        return []
    prefix = env_prefix(settings.version, to_be.python)
    changed = {
        _VERSION: env_prefix(old.version, old.python) != prefix
        or not (head.running_env or prefix).startswith(prefix),
        "the head's address": (old.head_ip, old.head_port) != (to_be.head_ip, to_be.head_port),
        "ray_auth": old.auth != settings.auth,
        "ray_tls": old.tls != settings.tls,
        "the token": old.auth and settings.auth and credentials.token_differs(head),
        "the certificate authority": old.tls
        and settings.tls
        and credentials.authority_differs(head),
    }
    return [what for what, is_changed in changed.items() if is_changed]


def _check_reach(fleet: Fleet, request: Request, shared: list[str]) -> Iterator[Finding]:
    needed = {*request.left_out, fleet.head}
    if _VERSION in shared and not request.as_role:
        needed = set(fleet.members)
    if shared and (absent := sorted(needed.difference(request.targets))):
        yield Finding(
            Code.WHOLE_CLUSTER_NEEDED,
            absent[0],
            f"changing {', '.join(shared)} takes all hosts at once, and this run does not "
            f"reach {some_of(absent)}",
            "Run without --limit. Repair a host that is out of reach, or take it out of the "
            "inventory.",
        )


def _order_restarts(
    fleet: Fleet, plans: Mapping[str, HostPlan], request: Request, shared: list[str], head: Host
) -> bool:
    """Decides who restarts when. Returns whether the whole cluster goes down together."""
    if request.verb == "restart":
        for plan in plans.values():
            plan.restart_since("it was asked for")
    head_plan = plans.get(fleet.head)
    storages = {fleet.settings.head_storage, head.record.storage if head.record else "memory"}
    forgets = bool(head_plan and head_plan.restart and "memory" in storages)
    together = bool(head_plan and head.record and (shared or forgets))
    for plan in plans.values():
        if together:
            plan.restart_since("the head starts afresh")
        elif plan.role == "worker" and plan.running and plan.restart:
            plan.in_batch = not request.as_role
    return together


def refuse_while_running(jobs: Sequence[str], head: str, reasons: Sequence[str]) -> None:
    if jobs:
        raise RefusalError(
            Finding(
                Code.JOBS_RUNNING,
                head,
                f"this would end the running jobs on the whole cluster: {some_of(jobs)}",
                "Wait for them, or run with `-e ray_interrupt_jobs=true`.",
                evidence=tuple(reasons),
            )
        )


def _prepare_installs(
    plans: Mapping[str, HostPlan], surveyed: Survey, supply: Supply, request: Request
) -> None:
    if any(plan.reasons for plan in plans.values()):
        supply.check_wheelhouse()
    findings: list[Finding] = []
    for name, plan in plans.items():
        if plan.builds and request.outbox:
            placed = surveyed.placements[name]
            plan.install = prepare_install(placed, plan.env, supply, request.outbox)
            findings += check_room(placed.host, layout.OPT, plan.install.room)
    refuse_errors(findings)
