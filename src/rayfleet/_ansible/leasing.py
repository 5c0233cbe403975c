"""Holding the lease on the heads while a run changes anything, and recording the run there."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from rayfleet._ansible import store
from rayfleet._ansible.lines import Line
from rayfleet._ansible.step import HostLostError, Step, head_unreachable
from rayfleet._ansible.variables import plain
from rayfleet._change.phases import Rollout
from rayfleet._declare.values import Problems, as_bool
from rayfleet._features.runs import recording
from rayfleet._features.runs.checkout import Checkout
from rayfleet._findings import Finding, RefusalError, refuse_errors
from rayfleet._host.frozen import frozen
from rayfleet._host.runs.history import History
from rayfleet._host.runs.lease import RENEWAL_SECONDS, FindRuns, HoldLease, Lease, Runs
from rayfleet._host.wire.messages import Call
from rayfleet._observe.host import Hosts

T = TypeVar("T")

_WAIT_SECONDS = 15
_ANSWER_SECONDS = 30
_PARTING_SECONDS = 5

_LINES = store.Slot[Line]("lines")
_HELD = store.Slot[Mapping[str, HoldLease]]("held")
"""The call that renews the lease, for each head."""


def await_turn(step: Step, runs: Runs) -> bool:
    """Waits briefly if another run holds this head's lease, and says whether it did.

    A lease that is not being renewed is waited out, since its run is probably dead.
    """
    lease, began = runs.lease, time.monotonic()
    if step.check_mode or _HELD.has() or not (lease and lease.holds):
        return False
    words = f"Waiting for the run of {lease.run.who}"
    step.say(words)
    step.report(phase=words, hosts=[step.host], bytes=0)
    patience = float(step.variables.get("__ray_lease_wait_seconds", _WAIT_SECONDS))
    while lease and lease.holds:
        if time.monotonic() - began > patience and lease.silence < _WAIT_SECONDS:
            raise RefusalError(recording.in_the_way(step.host, lease))
        time.sleep(1)
        lease = step.call(FindRuns(), _ANSWER_SECONDS).lease
    return True


def keep_in_touch(step: Step) -> None:
    """Opens a line to the head that this task is delegated to, in case a lease is needed."""
    if not step.check_mode and not _LINES.has(step.host):
        _LINES.put(Line.open(step), step.host)


@frozen
class Turn:
    """This run's place after those that the heads know of."""

    step: Step
    heads: Mapping[str, Runs]
    history: History
    checkout: Checkout | None

    @classmethod
    def of(cls, step: Step, hosts: Hosts) -> "Turn":
        """Refuses a checkout that is behind."""
        names = sorted(name for name in step.current.fleet.heads if name in hosts)
        heads = {name: hosts[name].facts(Runs) for name in names}
        history = History.merged(runs.history for runs in heads.values())
        checkout = Checkout.of(plain(step.variables["ansible_inventory_sources"]))
        if not _allows_stale_checkout(step):
            refuse_errors(recording.check_checkout(step.current.request, checkout, history))
        return cls(step, heads, history, checkout)

    def warnings(self) -> list[Finding]:
        """For a preview, which does not wait."""
        leases = ((name, runs.lease) for name, runs in self.heads.items() if runs.lease)
        held = [recording.in_the_way(name, lease) for name, lease in leases if lease.holds]
        return [replace(f, severity="warning") for f in held[:1] if self.step.check_mode]

    def removals(self) -> list[str]:
        return recording.removals(self.step.current.fleet, self.step.current.request, self.history)

    def take(self, rollout: Rollout) -> None:
        """Takes the lease if the rollout changes anything. All runs ask the heads in one order."""
        if _HELD.has() or not rollout.phases:
            return
        fleet, request = self.step.current.fleet, self.step.current.request
        run = recording.begun(request, rollout.phases, self.checkout, self.history)
        calls = {
            name: HoldLease(run, runs.lease.run.id if runs.lease else None)
            for name, runs in self.heads.items()
        }
        _HELD.put(calls)
        silent = {}
        for name, call in calls.items():
            try:
                if other := _LINES.take(name).ask(call, _ANSWER_SECONDS):
                    raise RefusalError(recording.in_the_way(name, other))
            except HostLostError as error:
                silent[name] = str(error)
        if fleet.head in silent and run.applies:
            raise RefusalError(head_unreachable(fleet.head, silent[fleet.head]))

        known, origins = self._all_runs(), recording.origins(fleet, request, self.history, run)
        for name, call in calls.items():
            missed = [past for past in known.runs if past.id not in self.heads[name].ids]
            calls[name] = replace(call, news=History(missed, origins))
            _keep_renewing(name, calls[name])
        _HELD.put(calls)

    def _all_runs(self) -> History:
        """Fetches the whole history if some head lacks a part, as a new one does."""
        copies = [self.history]
        if len({tuple(runs.ids) for runs in self.heads.values()}) > 1:
            for name in self.heads:
                with suppress(HostLostError):
                    asked = FindRuns(in_full=True)
                    copies.append(_LINES.take(name).ask(asked, _ANSWER_SECONDS).history)
        return History.merged(copies)


def _keep_renewing(head: str, renewal: HoldLease) -> None:
    parting = replace(renewal, holder=replace(renewal.holder, outcome="interrupted"))
    _LINES.take(head).repeat(renewal, RENEWAL_SECONDS, parting)


def ask(head: str, call: Call[T]) -> T:
    """Has any head answer a brief call over its line, while this run holds the lease."""
    try:
        return _LINES.take(head).ask(call, _ANSWER_SECONDS)
    finally:
        _keep_renewing(head, _HELD.take()[head])


def _allows_stale_checkout(step: Step) -> bool:
    problems = Problems("")
    given = plain(step._templar.template(step.variables.get(recording.OVERRIDE, False)))
    with problems.about(recording.OVERRIDE, given):
        return as_bool(given)
    raise RefusalError(*(replace(finding, host=None) for finding in problems.findings))


def require(step: Step) -> None:
    """Stops a run whose lease has lapsed and gone to another, as when its laptop slept."""
    for name in _HELD.get() or ():
        if isinstance(other := _LINES.take(name).latest, Lease):
            step.refusal = "Stopped, since this run has lost its lease."
            raise RefusalError(recording.in_the_way(name, other))


def release(outcome: str) -> None:
    """Gives up the lease if this run has one, and closes the lines."""
    lines, held = _LINES.get_all(), _HELD.get() or {}
    now = time.time()
    for name, call in held.items():
        ended = replace(call.holder, ended=now, outcome=outcome)
        lines[name].send(replace(call, holder=ended))
    deadline = time.monotonic() + _PARTING_SECONDS
    for name in held:
        with suppress(HostLostError):
            lines[name].answer(deadline - time.monotonic())
    for line in lines.values():
        line.close()
    _LINES.put_all({})
    _HELD.put({})
