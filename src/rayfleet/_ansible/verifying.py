"""The steps that compare the cluster with the inventory, explain a missing node, and sum up."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rayfleet._ansible import handed, leasing, rolling
from rayfleet._ansible.declaring import read_run
from rayfleet._ansible.handed import Run
from rayfleet._ansible.step import HostLostError, Result, Step
from rayfleet._declare import gateway
from rayfleet._declare.versions import tolerating_version
from rayfleet._features.runs import recording
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors
from rayfleet._host.calls.examine import Examine
from rayfleet._host.wire.observation import Examination
from rayfleet._report import Report
from rayfleet._rollout import verdict
from rayfleet._rollout.progress import Progress
from rayfleet._rollout.verdict import Looking
from rayfleet._verify import diagnose as causes
from rayfleet._verify.report import ignored_input

_EXAMINE_SECONDS = 20


class Verify(Step):
    """The public module: declares, compares, and returns the report."""

    def failing(self, text: str) -> Result:
        """A playbook of the user's may go on, and decides what is shown."""
        return {"failed": True, "changed": False, "msg": text}

    def act(self, **_: Any) -> Result:
        _, asked = self.validate_argument_spec(
            {
                "wait": {"type": "float", "default": 0},
                "probe": {"type": "bool", "default": False},
                "strict": {"type": "bool", "default": False},
            }
        )
        run = read_run(self)
        run = replace(run, fleet=tolerating_version(run.fleet))
        refuse_errors(run.fleet.findings)
        if self.host not in run.fleet.heads:
            hint = 'Add `run_once: true` and `delegate_to: "{{ groups.ray_head[0] }}"`.'
            message = "rayfleet.cluster.verify must run on the head"
            raise RefusalError(Finding(Code.HOST_UNKNOWN, self.host, message, hint))
        run = replace(run, fleet=replace(run.fleet, head=self.host))
        how = Looking(asked["wait"], asked["probe"] and not self.check_mode, asked["strict"])
        report = verdict.final_report(self.head(run.fleet), run.request, None, {}, how)
        # This visits no other host, so an optional one with no node is taken to be off.
        absent = (name for name in verdict.suspects(report, ()) if not report.hosts[name].live)
        off = [causes.unreachable(n, "") for n in absent if run.fleet.nodes[n].optional]
        report = verdict.with_causes(run.fleet, report, off)
        failure = {} if report.ok else _failure(self, run, report)
        return {"report": report.to_dict(), **failure}


def compare(step: Step, **options: Any) -> Result:
    """Ends a run that went well. Otherwise it names the hosts for `examine`."""
    run, progress = step.current, handed.PROGRESS["forward"].get()
    if step.check_mode and handed.ROLLOUT.has():  # nothing was changed, so nothing is to be proved
        handed.tell_tasks(ok=True)
        return {}
    how, lost = Looking(progress.settle) if progress else Looking(**options), _lost(step)
    step.report(phase="Verify", hosts=run.request.scope, bytes=0)
    report = verdict.final_report(step.head(run.fleet), run.request, progress, lost, how)
    if not progress:
        report = report.with_findings(
            *(f for f in ignored_input(run.fleet) if f not in report.findings)
        )
    handed.REPORT.put(report)
    handed.tell_tasks(ok=report.ok)
    if report.ok:
        return conclude(step)
    suspects = verdict.suspects(report, [*lost, *(progress.failures if progress else ())])
    handed.SUSPECT.set(suspects)
    if suspects and (head := _examine_head(step, ())):
        handed.HEAD_DOORS.put(causes.doors(head))
    return {}


def conclude_if_well(step: Step) -> Result:
    """For a plan with no phases, so that the hosts need not each skip them. It does not wait."""
    run, progress = step.current, handed.PROGRESS["forward"].get()
    report = verdict.final_report(
        step.head(run.fleet), run.request, progress, _lost(step), Looking()
    )
    if not report.ok:
        return {}
    handed.REPORT.put(report)
    handed.tell_tasks(ok=True)
    return conclude(step)


def _lost(step: Step) -> dict[str, str]:
    scope = set(step.current.request.scope)
    dropped = scope.difference(step.variables["ansible_play_hosts"])
    known = {name: why for name, why in handed.LOST.get_all().items() if name in scope}
    return dict.fromkeys(dropped, "it dropped out of this run") | known


def examine(step: Step) -> Result:
    try:
        found = step.call(Examine(handed.HEAD_DOORS.get() or ()), _EXAMINE_SECONDS)
        handed.EXAMINED.put(found, step.host)
    except HostLostError as error:
        handed.LOST.put(str(error), step.host)
    return {}


def diagnose(step: Step) -> Result:
    """Adds the causes to the report, with the head trying the suspects' ports. Then turns back."""
    examined = handed.EXAMINED.get_all()
    doors = [door for found in examined.values() for door in causes.doors(found)]
    head = _examine_head(step, doors) if examined else None
    found = [
        causes.diagnose(name, examined[name], head)
        if name in examined
        else causes.unreachable(name, handed.LOST.get(name) or "it dropped out of this run")
        for name in handed.SUSPECT.get_all()
    ]
    handed.REPORT.put(verdict.with_causes(step.current.fleet, handed.REPORT.take(), found))
    handed.INVOLVED.set(())
    if (progress := handed.PROGRESS["forward"].get()) and progress.must_go_back:
        rollout = handed.ROLLOUT.take()
        rolling.begin(step, Progress(rollout.way_back, progress.settle, rollout.previous), "back")
    return {}


def _examine_head(step: Step, doors: Sequence[tuple[str, int]]) -> Examination | None:
    with suppress(HostLostError):
        return step.call(Examine(doors), _EXAMINE_SECONDS)
    return None


def conclude(step: Step) -> Result:
    run, report, progress = step.current, handed.REPORT.take(), handed.PROGRESS["forward"].get()
    leasing.release(recording.outcome(report))
    step.publish(report)
    step.warn(report.findings)
    if not report.ok:
        return _failure(step, run, report, progress, handed.PROGRESS["back"].get())
    words, fleet = verdict.success(run.fleet, run.request, report, progress), run.fleet
    step.say(words)
    before = handed.CIRCUMSTANCES.get()
    step.report(
        ending=[words],
        is_new=bool(before and not before.has_head),
        head=fleet.nodes[fleet.head].ssh_address if fleet.head in fleet.nodes else fleet.head,
        has_dashboard=fleet.settings.has_dashboard,
        gateway=gateway.url(fleet) if fleet.settings.gateway else None,
        has_own_certificate=bool(fleet.settings.gateway_certificate),
    )
    return {}


def _failure(
    step: Step,
    run: Run,
    report: Report,
    progress: Progress | None = None,
    back: Progress | None = None,
) -> Result:
    # Totals only repeat what is said of the hosts.
    shown = [f for f in report.findings if f.is_error and f.code is not Code.TOTALS_DRIFT]
    headlines = list(verdict.failure(run.request, report, progress, back))
    step.report(ending=headlines)
    return step.failure(headlines, shown or report.findings)
