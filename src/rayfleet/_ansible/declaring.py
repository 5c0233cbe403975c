"""The steps that read the inventory."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rayfleet._ansible import handed, store
from rayfleet._ansible.handed import Run
from rayfleet._ansible.step import Result, Step
from rayfleet._ansible.variables import Inventory
from rayfleet._change.request import Request
from rayfleet._declare import fleet as fleets
from rayfleet._declare.packages import Packages
from rayfleet._declare.spec import Fleet
from rayfleet._declare.values import Problems, as_bool, whole_number
from rayfleet._declare.versions import tolerating_version
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors
from rayfleet._rollout import questions
from rayfleet._verify.report import declared_report

_OUT_OF_STEP = ("free", "host_pinned")
_START_NO_NODE = ("stop", "remove", "uninstall")


def read_run(step: Step, group: str | None = None) -> Run:
    """The whole fleet; or for a role, the hosts of its batch, which must be in its group."""
    inventory = Inventory(step._task, step._templar)
    batch = set(step.variables["ansible_play_batch"]) if group else None
    if strays := sorted((batch or set()).difference(inventory.groups.get(group or "", ()))):
        message, hint = f"is not in the group {group}", f"Apply this role to {group} only."
        raise RefusalError(*(Finding(Code.HOST_UNKNOWN, host, message, hint) for host in strays))
    fleet = fleets.declare(inventory.groups, inventory.host, batch)
    limit = inventory.within_limit()
    scope = tuple(name for name in fleet.nodes if name in limit)
    left_out = tuple(name for name in fleet.members if name not in limit)
    return Run(fleet, Request(scope, left_out, as_role=group is not None))


def declare(
    step: Step,
    group: str | None = None,
    asked: Mapping[str, Any] | None = None,
    to_look: bool = False,
    again: bool = False,
    upgrade: object = (),
) -> Result:
    """With `to_look`, the run only looks at the cluster, and so keeps no secret."""
    if (strategy := str(step._task.get_play().strategy)).rpartition(".")[2] in _OUT_OF_STEP:
        message = f"the strategy {strategy} lets hosts run ahead of each other"
        raise RefusalError(
            Finding(Code.VALUE_INVALID, None, message, "Give the play `strategy: linear`.")
        )
    run = read_run(step, group)
    if to_look or (asked or {}).get("verb") in _START_NO_NODE:
        run = replace(run, fleet=tolerating_version(run.fleet))
    fleet = run.fleet
    refuse_errors(fleet.findings)
    request = replace(_as_asked(run, asked or {}), upgrade=_names(upgrade))
    if not again:
        store.clear()
    handed.RUN.put(Run(_without_secrets(fleet) if to_look else fleet, request))
    handed.MAY_BE_OFF.set(name for name in request.scope if _may_be_off(run, request, name))
    handed.tell_tasks(gather_facts=fleet.settings.gather_facts, head=fleet.head, ok=False)
    if not to_look:
        # How many actors fit is judged again on the hosts, with their real CPUs.
        step.warn(f for f in fleet.findings if f.code != Code.MORE_UNITS_THAN_CPUS)
        nodes = map(fleet.node, (*fleet.heads, *request.scope))
        handed.QUESTIONS.put_all(
            {node.name: questions.for_host(node, fleet.settings, request) for node in nodes}
        )
    if step.check_mode and not step._task.diff and request.verb == "converge":
        with_a_node = (name for name in request.scope if not fleet.nodes[name].hold)
        handed.CHANGES_IF_BARE.set(with_a_node)
    return {}


def check(step: Step) -> Result:
    run = read_run(step)
    step.publish(declared_report(run.fleet, run.request.scope))
    return {}


def _may_be_off(run: Run, request: Request, name: str) -> bool:
    node = run.fleet.nodes[name]
    return bool(node.hold) or node.optional or request.verb in ("remove", "move", "restore")


def _as_asked(run: Run, asked: Mapping[str, Any]) -> Request:
    """With the playbook's verb, and the arguments that it was given with -e."""
    request = replace(run.request, verb=asked.get("verb", "converge"))
    problems = Problems(run.fleet.head)
    with problems.about("ray_reboot_if_required", given := asked.get("if_required", False)):
        request = replace(request, only_if_required=as_bool(given))
    with problems.about(
        "ray_reboot_seconds", given := asked.get("seconds", request.reboot_seconds)
    ):
        request = replace(request, reboot_seconds=whole_number(1, 86400)(given))
    refuse_errors(replace(finding, host=None) for finding in problems.findings)
    if request.verb == "remove":
        request = replace(request, scope=_chosen_workers(run, asked.get("workers", "")))
    if request.verb == "move":
        request = replace(request, leader=_chosen_leader(run.fleet, str(asked["leader"])))
    if request.verb == "restore":
        request = replace(request, backup=backup_path(asked["backup"]))
    if request.verb == "move":
        request = replace(request, scope=[n for n in request.scope if n in run.fleet.heads])
    return replace(request, confirmed=str(asked.get("confirmed", "")))


def backup_path(given: str) -> Path:
    if not given:
        hint = "Name the archive: `-e ray_backup=FILE`."
        raise RefusalError(Finding(Code.CONFIRMATION_NEEDED, None, "no file is named", hint))
    return Path(os.path.realpath(Path(str(given)).expanduser()))  # `resolve` raises at a loop


def _chosen_leader(fleet: Fleet, name: str) -> str:
    if not fleet.settings.failover:
        message, hint = "this cluster has one head", "List 3 or 5 hosts in ray_head, and run site."
        raise RefusalError(Finding(Code.HEAD_COUNT, None, message, hint))
    if name not in fleet.heads:
        message = "is not a head" if name else "no head is named"
        hint = f"Name one of {', '.join(fleet.heads)}: `-e ray_leader={fleet.heads[-1]}`."
        raise RefusalError(Finding(Code.HOST_UNKNOWN, name or None, message, hint))
    return name


def _names(given: object) -> list[str]:
    """Those in a list, or in a text with commas or spaces."""
    if isinstance(given, list | tuple):
        return list(map(str, given))
    return re.findall(r"[^\s,]+", str(given))


def _chosen_workers(run: Run, names: str | Sequence[str]) -> tuple[str, ...]:
    chosen = _names(names)
    hint = "Name workers that are still in the inventory: `-e ray_remove=worker2,worker3`."
    if not chosen:
        raise RefusalError(Finding(Code.CONFIRMATION_NEEDED, None, "no worker is named", hint))
    workers = set(run.request.scope) - set(run.fleet.heads)
    refuse_errors(
        Finding(Code.HOST_UNKNOWN, name, "is not a worker of this run", hint)
        for name in chosen
        if name not in workers
    )
    return tuple(dict.fromkeys(chosen))


def _without_secrets(fleet: Fleet) -> Fleet:
    apps = {
        name: replace(app, command=(), env={}, serve=app.serve and {"deployments": []})
        for name, app in fleet.settings.apps.items()
    }
    settings = replace(
        fleet.settings,
        token=None,
        notify=(),
        heartbeat_url=None,
        apps=apps,
        index_url=None,
        extra_index_urls=(),
        python_mirror=None,
        conda_channel="",
    )
    nodes = {
        n: replace(
            node,
            env={},
            checks={},
            files={name: one and one.without_secrets() for name, one in node.files.items()},
            packages=Packages(),
            environments=dict.fromkeys(node.environments, Packages()),
        )
        for n, node in fleet.nodes.items()
    }
    return replace(fleet, settings=settings, nodes=nodes)
