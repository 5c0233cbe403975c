"""How far a rollout has got, and what is due next. The playbook's loop only carries that out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from rayfleet._change.phases import Gate, OnFailure, Phase
from rayfleet._findings import Code, Finding
from rayfleet._host.calls.apply import Outcome
from rayfleet._host.wire.messages import Action, Answers
from rayfleet._report import Report
from rayfleet._rollout import gates
from rayfleet._rollout.guard import Guard
from rayfleet._verify.diagnose import unreachable
from rayfleet._verify.head import Head


@dataclass
class Progress:
    phases: Sequence[Phase]
    settle: float
    """Seconds for nodes to be as a gate wants them."""
    version: str | None = None
    """The version of Ray that gates demand, where it is not the inventory's."""
    done: int = 0
    answers: Answers = field(default_factory=Answers)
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
            if outcome.answers:
                self.answers.by_host.setdefault(host, []).extend(outcome.answers)
            if finding := _failure(host, outcome, phase):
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
            outage = self.phase.guard
            about = () if outage.everything else outage.hosts
            self.refusal = list(replace(guard, about=about).check(outage))
            self.stopped = bool(self.refusal)


def _failure(host: str, outcome: Outcome, phase: Phase) -> Finding | None:
    if outcome.failure is None:
        return None
    if outcome.is_lost:
        return unreachable(host, outcome.failure)
    message = f'failed in "{phase.title}": {outcome.failure}'
    return Finding(Code.ACTION_FAILED, host, message, "Correct that, and run this again.")
