"""The two steps of the loop over phases: hosts do what is due, and the head sees how that went."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from rayfleet._ansible import errands, handed, leasing, plays, store
from rayfleet._ansible.handed import Way
from rayfleet._ansible.shelves import ShelvedList, ShelvedMap
from rayfleet._ansible.step import HostLostError, Result, Step
from rayfleet._host.calls.apply import Apply, Outcome
from rayfleet._host.wire.messages import Remark
from rayfleet._rollout.guard import Guard
from rayfleet._rollout.progress import Progress


def begin(step: Step, progress: Progress, way: Way, *, plans_again: bool = False) -> None:
    """Starts the loop for the hosts with work, or else for one, so that the head does its own."""
    in_play = step.variables["ansible_play_batch"]
    with_work = {host for phase in progress.phases for host in phase.work}
    involved = with_work.intersection(in_play)
    if progress.phases and not involved:
        involved = {in_play[0]}
    handed.INVOLVED.set(in_play if plans_again else involved)
    handed.WAY.put(way)
    handed.tell_tasks(rounds=len(progress.phases), plans_again=plans_again)
    if progress.phases:
        fleet = step.current.fleet
        handed.FLEET.put(replace(fleet, nodes=ShelvedMap("nodes", fleet.nodes)))
    _hand_out(step, replace(progress, phases=ShelvedList(f"{way}-phases", progress.phases)), way)


def leave_to_plays(step: Step, phases: Sequence[Collection[str]]) -> None:
    """Takes the hosts of each phase. One with none in this play gets any, for the head's task."""
    in_play = step.variables["ansible_play_batch"]
    place = {host: number for number, host in enumerate(in_play)}
    hosts = [sorted(filter(place.__contains__, names), key=place.__getitem__) for names in phases]
    plays.PLAYS.put_all(plays.share_out([names or in_play[:1] for names in hosts]))
    handed.tell_tasks(in_plays=True)


def _hand_out(step: Step, progress: Progress, way: Way) -> None:
    due = {
        host: [action.completed(host, progress.answers) for action in actions]
        for host, actions in progress.due.items()
    }
    handed.PROGRESS[way].put(progress)
    handed.DUE.put_all(due)
    handed.OUTCOME.put_all({})
    phase = None if progress.stopped else progress.phase
    if phase and due:
        sent = (delivery for actions in due.values() for delivery in errands.to_send(actions))
        size = sum(Path(delivery.path).stat().st_size for delivery in sent)
        step.report(phase=phase.title, hosts=list(due), bytes=size)
    if progress.stopped:
        handed.tell_tasks(plans_again=False)
        plays.PLAYS.put_all({})
    handed.tell_tasks(title=phase.title if phase else "Leave out the remaining phases")


def act(step: Step) -> Result:
    """Does what is due on one host. `advance` weighs a failure, so Ansible drops no host."""
    diff = handed.DIFF.get(step.host)  # None if the run changes nothing there
    if diff:  # it is shown once, with the host's first phase
        handed.DIFF.put([], step.host)
    if step.check_mode:
        return {"changed": True, "diff": diff}
    outcome = _carry_out(step)
    handed.OUTCOME.put(outcome, step.host)
    if outcome.failure:
        step.say(f"{step.host} {'was lost' if outcome.is_lost else 'failed'}; the cause follows")
    if remarks := [f"{step.host}: {a.text}" for a in outcome.answers if isinstance(a, Remark)]:
        _remark(step, remarks)
    return {"changed": diff is not None, "diff": diff or []}


def advance(step: Step) -> Result:
    leasing.require(step)
    way, fleet = handed.WAY.take(), handed.FLEET.take()
    progress, outcomes = handed.PROGRESS[way].take(), handed.OUTCOME.get_all()
    for name in (progress.due.keys() - outcomes.keys()).intersection(fleet.heads):
        if name == fleet.head:  # it is not in the play
            outcomes[name] = _carry_out(step)
        elif name not in step.current.request.scope:
            outcomes[name] = _copy_to_standby(step, name)
    head = step.head(fleet)
    progress.advance(outcomes, head, Guard(head, handed.CIRCUMSTANCES.take()))
    _hand_out(step, progress, way)
    return {}


def _carry_out(step: Step) -> Outcome:
    outcome = errands.carry_out(step, handed.DUE.take(step.host), store.FOR_TASKS.take().title)
    step.report(host=step.host, doing=None)
    return outcome


def _copy_to_standby(step: Step, name: str) -> Outcome:
    """Gives a head outside the run its copies of the cluster's files. The run can do without it."""
    try:
        failure = leasing.ask(name, Apply(handed.DUE.take(name))).failure
    except HostLostError as error:
        failure = str(error)
    if failure:
        _remark(step, [f"{name}: gets the cluster's files in a later run, not now: {failure}"])
    return Outcome()


def _remark(step: Step, remarks: Sequence[str]) -> None:
    step.say(*remarks)
    step.report(remarks=remarks)
