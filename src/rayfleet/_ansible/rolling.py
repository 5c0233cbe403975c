"""The two steps of the loop over phases: hosts do what is due, and the head sees how that went."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rayfleet._ansible import store
from rayfleet._ansible.step import HostLostError, Result, Step
from rayfleet._rollout.actions import (
    Action,
    Answers,
    InstallSystemPackages,
    Reboot,
    ShareFile,
    ShareToken,
)
from rayfleet._rollout.guard import Guard
from rayfleet._rollout.progress import Outcome, Progress

Way = Literal["forward", "back"]
_REACH_SECONDS = 10


@dataclass(frozen=True)
class Errand:
    """One host's actions in one phase, as the call `apply` takes them."""

    actions: Sequence[tuple[str, dict[str, Any]]]
    system_packages: Sequence[str]
    answers_with_a_secret: bool
    reboot_seconds: int

    @property
    def deliveries(self) -> list[dict[str, Any]]:
        return [arguments["delivery"] for _, arguments in self.actions if arguments.get("delivery")]

    @property
    def to_send(self) -> list[dict[str, Any]]:
        return [delivery for delivery in self.deliveries if "url" not in delivery]

    @classmethod
    def of(cls, host: str, actions: Sequence[Action], answers: Answers) -> "Errand":
        return cls(
            [
                (type(action).__name__, action.arguments(host, answers))
                for action in actions
                if not isinstance(action, InstallSystemPackages)
            ],
            [name for a in actions if isinstance(a, InstallSystemPackages) for name in a.names],
            any(isinstance(action, ShareToken | ShareFile) for action in actions),
            sum(action.seconds for action in actions if isinstance(action, Reboot)),
        )


def begin(step: Step, progress: Progress, way: Way, *, plans_again: bool = False) -> None:
    """Only hosts with work go through the loop; or, if that is none, one for the head's sake."""
    in_play = step.variables["ansible_play_batch"]
    with_work = {host for phase in progress.phases for host in phase.work}
    involved = with_work.intersection(in_play) or in_play[: bool(progress.phases)]
    store.put_all("involved", dict.fromkeys(in_play if plans_again else involved))
    store.put("way", way)
    store.tell_playbook(rounds=len(progress.phases), plans_again=plans_again)
    _hand_out(step, progress, way)


def _hand_out(step: Step, progress: Progress, way: Way) -> None:
    due = progress.due
    store.put(way, progress)
    errands = {host: Errand.of(host, actions, progress.answers) for host, actions in due.items()}
    store.put_all("due", errands)
    store.put_all("outcome", {})
    phase = None if progress.stopped else progress.phase
    if phase and due:
        size = sum(Path(d["path"]).stat().st_size for e in errands.values() for d in e.to_send)
        step.report(phase=phase.title, hosts=list(due), bytes=size)
    if progress.stopped:
        store.tell_playbook(plans_again=False)
    store.tell_playbook(title=phase.title if phase else "Leave out the remaining phases")


def act(step: Step) -> Result:
    """A failure is left for `advance` to weigh, so that Ansible drops no host from the play."""
    diff = store.get("diff", step.host)  # None if the run changes nothing there
    if diff:  # it is shown once, with the host's first phase
        store.put("diff", [], step.host)
    if step.check_mode:
        return {"changed": True, "diff": diff}
    outcome = _carry_out(step, store.get("due", step.host))
    store.put("outcome", outcome, step.host)
    step.report(host=step.host, doing=None)
    if outcome.failure:
        step.say(f"{step.host} {'was lost' if outcome.is_lost else 'failed'}; the cause follows")
    elif remark := outcome.answers.get("remark"):
        step.say(f"{step.host}: {remark}")
    return {"changed": diff is not None, "diff": diff or []}


def advance(step: Step) -> Result:
    way, fleet = store.get("way"), step.current.fleet
    progress: Progress = store.get(way)
    outcomes = store.get_all("outcome")
    if fleet.head in progress.due and fleet.head not in outcomes:  # it is not in the play
        outcomes[fleet.head] = _carry_out(step, store.get("due", fleet.head))
        step.report(host=fleet.head, doing=None)
    head = step.head(fleet)
    progress.advance(outcomes, head, Guard(head, *store.get("guard")))
    _hand_out(step, progress, way)
    return {}


def _carry_out(step: Step, errand: Errand) -> Outcome:
    if errand.answers_with_a_secret:
        step.conceal_answers()
    try:
        if errand.system_packages:
            step.install(errand.system_packages)
        outcome = _apply(step, errand)
        if cause := outcome.answers.get("not_passed_on"):
            step.say(f"{step.host} gets its packages from the controller instead: {cause}")
            for delivery in errand.deliveries:
                delivery.pop("url", None)
            outcome = _apply(step, errand)
    except HostLostError as error:
        # To Ansible, a transfer to a full disk is a failed connection too.
        is_lost = "Failed to connect" in str(error) or not _boot_of(step)
        return Outcome(failure=str(error), is_lost=is_lost)
    if errand.reboot_seconds and not outcome.failure:
        deadline = time.monotonic() + errand.reboot_seconds
        while _boot_of(step) in (None, outcome.answers["boot"]):
            if time.monotonic() > deadline:
                return Outcome(
                    failure=f"not back {errand.reboot_seconds} s after its reboot", is_lost=True
                )
            time.sleep(2)
    return outcome


def _apply(step: Step, errand: Errand) -> Outcome:
    for delivery in errand.to_send:
        delivery["path"] = step.send(delivery["path"])
    step.report(host=step.host, doing=store.get("playbook")["title"].lower())
    return Outcome(**step.call("apply", {"actions": errand.actions}))


def _boot_of(step: Step) -> str | None:
    """None if the host does not answer."""
    with suppress(HostLostError):
        return str(step.call("reach", {}, _REACH_SECONDS)["boot"] or "") or None
    return None
