"""How far a rollout has got, and what is due next. The playbook's loop only carries that out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rayfleet._findings import Code, Finding
from rayfleet._report import Report
from rayfleet._rollout import gates
from rayfleet._rollout.actions import Action
from rayfleet._rollout.guard import Guard
from rayfleet._rollout.values import Gate, OnFailure, Phase
from rayfleet._verify.diagnose import unreachable
from rayfleet._verify.head import Head


@dataclass(frozen=True)
class Outcome:
    """Of one host's actions in one phase."""

    answers: Mapping[str, Any] = field(default_factory=dict)
    failure: str | None = None
    is_lost: bool = False
    """The host did not answer, so what it did is unknown."""

    def finding(self, host: str, phase: Phase) -> Finding | None:
        if self.failure is None:
            return None
        if self.is_lost:
            return unreachable(host, self.failure)
        message = f'failed in "{phase.title}": {self.failure}'
        return Finding(Code.ACTION_FAILED, host, message, "Correct that, and run this again.")


@dataclass
class Progress:
    phases: Sequence[Phase]
    settle: float
    """Seconds for nodes to be as a gate wants them."""
    version: str | None = None
    """The version of Ray that gates demand, where it is not the inventory's."""
    done: int = 0
    answers: dict[str, dict[str, Any]] = field(default_factory=dict)
    failures: dict[str, Finding] = field(default_factory=dict)
    """By host. Such a host has no part in later phases."""
    unproven: set[str] = field(default_factory=set)
    """Hosts whose nodes were started, and have passed no gate since."""
    stopped: bool = False
    refusal: Sequence[Finding] = ()
    """Why a guard did not let the present phase begin."""
    report: Report | None = None
    """That of the last gate."""

    @property
    def phase(self) -> Phase | None:
        """The one that is due, or that stopped the rollout."""
        return self.phases[self.done] if self.done < len(self.phases) else None

    @property
    def due(self) -> dict[str, Sequence[Action]]:
        work = self.phase.work if self.phase and not self.stopped else {}
        return {host: actions for host, actions in work.items() if host not in self.failures}

    @property
    def must_go_back(self) -> bool:
        failed = self.phase if self.stopped and not self.refusal else None
        return failed is not None and failed.on_failure is OnFailure.GO_BACK

    def advance(self, outcomes: Mapping[str, Outcome], head: Head, guard: Guard) -> None:
        """Take in what the due hosts did, and see if the next phase may begin."""
        phase = self.phase
        if phase is None or self.stopped:
            return
        for host in self.due:
            outcome = outcomes.get(host) or Outcome(
                failure="it dropped out of this run", is_lost=True
            )
            self.answers.setdefault(host, {}).update(outcome.answers)
            if finding := outcome.finding(host, phase):
                self.failures[host] = finding
                self.stopped |= host not in phase.dispensable
        self.unproven |= set(phase.starts) - self.failures.keys()
        if not self.stopped:
            self._pass_gate(phase, head)
        if not self.stopped:
            self.done += 1
            self._pass_guard(guard)

    def _pass_gate(self, phase: Phase, head: Head) -> None:
        # A host that failed before this phase was not touched in it. On the way back, all count.
        spared = self.failures if phase.gate is Gate.AS_DECLARED else ()
        gated = [host for host in phase.gated if host not in spared]
        if report := gates.judge(head, replace(phase, gated=gated), self.settle, self.version):
            self.report, self.stopped = report, not report.ok
            self.unproven -= set(gated)

    def _pass_guard(self, guard: Guard) -> None:
        if self.phase and self.due:
            self.refusal = list(guard.check(self.phase.guard))
            self.stopped = bool(self.refusal)
