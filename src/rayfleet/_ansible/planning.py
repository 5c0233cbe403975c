"""The steps that decide what to do on the hosts, or what to bundle for them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rayfleet._ansible import rolling, store, verifying
from rayfleet._ansible.step import Result, Step, head_unreachable
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors
from rayfleet._plan import bundling
from rayfleet._plan.observed import Host
from rayfleet._rollout import plan as planning
from rayfleet._rollout import telling, verdict
from rayfleet._rollout.actions import Write, only_read
from rayfleet._rollout.guard import Guard
from rayfleet._rollout.progress import Progress
from rayfleet._verify.report import ignored_input

_WORKS_WITH_NO_HEAD = ("stop", "uninstall")


def _observed(step: Step) -> dict[str, Host]:
    run = step.current
    hosts = {name: store.get("observed", name) for name in (*run.fleet.heads, *run.request.scope)}
    return {name: host for name, host in hosts.items() if host}


def plan(step: Step, settle: float) -> Result:
    fleet, request, hosts = step.current.fleet, step.current.request, _observed(step)
    if fleet.head not in hosts and request.verb not in _WORKS_WITH_NO_HEAD:
        raise RefusalError(head_unreachable(fleet.head, store.get("lost", fleet.head)))
    guard = Guard.of(step.head(fleet), hosts)
    outbox = None if step.check_mode else store.folder("outbox")
    request = replace(request, outbox=outbox, is_second_plan=store.has("rollout"))
    if request.is_second_plan:
        step.refusal = "Refused, with only system packages installed."
    rollout = planning.plan(fleet, request, hosts, guard)
    step.warn(rollout.warnings)
    missed = (why for why in store.get_all("lost").items() if why[0] in fleet.nodes)
    lost = [verdict.lost_host(fleet, request, *why) for why in missed]
    told = telling.document(rollout, guard, [*ignored_input(fleet), *rollout.warnings, *lost])
    step.say(*told["text"])
    step.report(plan=told)

    diffs: dict[str, list[dict[str, str]]] = {}
    for phase in rollout.phases:
        for name, actions in phase.work.items():
            writes = (action for action in actions if isinstance(action, Write) and step._task.diff)
            shown = [entry.diff(hosts[name]) for write in writes for entry in write.entries]
            if not only_read(actions):
                diffs.setdefault(name, []).extend(shown)
    store.put_all("diff", diffs)
    store.put("rollout", rollout)
    store.put("is-new", not guard.has_head)
    store.put("guard", (guard.state_outlives_gcs, guard.has_head))
    if step.check_mode:
        step.publish(told)
        store.put_all("involved", untold := {n: True for n in diffs if not store.has("told", n)})
        store.tell_playbook(ok=not untold)
        return {}
    progress = Progress(rollout.phases, float(settle))
    rolling.begin(step, progress, "forward", plans_again=rollout.is_partial)
    is_done = not (rollout.phases or request.as_role or request.is_second_plan)
    return verifying.conclude_if_well(step) if is_done else {}


def bundle(step: Step, folder: str = "", platforms: Sequence[str] = ()) -> Result:
    run = step.current
    refuse_errors(
        Finding(Code.PLATFORM_UNKNOWN, name, lost, "Reach it, or name it with --platform.")
        for name, lost in store.get_all("lost").items()
    )
    lock = bundling.make(run.fleet, run.request.scope, _observed(step), platforms, Path(folder))
    step.publish({"platforms": sorted({str(need.platform) for need in lock.sets})})
    return {}
