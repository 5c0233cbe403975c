"""What is worth a message, and when: each fault once, and again when it has cleared."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, some_of
from rayfleet._host.frozen import frozen
from rayfleet._host.jobs.record import JobRecord
from rayfleet._host.watch.looking import Memory, Snapshot
from rayfleet._report import Report

_HOST_IS_LOST = (Code.NODE_DEAD, Code.NODE_MISSING)
# Each with the words for its end.
_TOLD: Mapping[str, str] = {
    Code.NODE_DEAD: "{host} is back",
    Code.STANDBY_DOWN: "{host} is ready to take over again",
    Code.APP_DOWN: "the app {subject} is up again",
    Code.APP_TAKEN_BACK: "the app {subject} is no longer taken back",
    Code.APP_RUN_FAILED: "the app {subject} has had a good run",
    Code.CHECK_FAILED: "the check {subject} passes again on {host}",
    Code.DISK_LOW: "{subject} has room again on {host}",
    Code.CERTIFICATE_EXPIRING: "{host} has a new certificate",
    Code.GATEWAY_DOWN: "the gateway answers again",
    Code.HEAD_DOWN: "the cluster is up again",
}
# Codes for what is one fault to whoever is told.
_ALIKE = {
    Code.NODE_MISSING: Code.NODE_DEAD,
    Code.DISK_FULL: Code.DISK_LOW,
    Code.NO_LEADER: Code.HEAD_DOWN,
    Code.HEAD_REFUSES_TOKEN: Code.HEAD_DOWN,
}
_OF_APPS = (Code.APP_DOWN, Code.APP_TAKEN_BACK, Code.APP_RUN_FAILED)
_TAKE_HOSTS_DOWN = ("stop", "remove_workers", "uninstall")

LASTING = 15  # seconds before a fault is told, in which a restart or a failover is over
CALM = 25  # seconds without it before its end is told
CALM_AFTER_A_RELAPSE = 600
_JOB_SECONDS = 3600  # for which a job's failure is still news
_MOST_LINES, _MOST_EVENTS, _MOST_WAITING = 20, 50, 100


@frozen
class Fault:
    """One that has been told, or that planned work has caused."""

    code: str
    host: str | None
    subject: str | None
    is_planned: bool = False
    calm: float = CALM
    cleared: float | None = None
    """When its end was told. It is remembered for a while, to know a relapse."""

    @classmethod
    def of(cls, finding: Finding) -> Self:
        kind = _ALIKE.get(finding.code, finding.code)
        is_of_the_cluster = kind in (*_OF_APPS, Code.HEAD_DOWN)  # whichever head leads
        return cls(kind.value, None if is_of_the_cluster else finding.host, finding.subject)

    @property
    def key(self) -> str:
        return f"{self.code} {self.host} {self.subject}"

    @property
    def ending(self) -> str:
        return _TOLD[self.code].format(host=self.host, subject=self.subject)

    def is_watched_for(self, fleet: Fleet) -> bool:
        if self.code in _OF_APPS:
            return self.subject in fleet.settings.apps
        node = fleet.nodes.get(self.host or "")
        return self.host is None or bool(node and not node.hold and not node.optional)

    def may_be_hidden(self, report: Report) -> bool:
        """Whether this look could not have shown it, so that its absence means nothing."""
        if report.live_totals is None or (self.host and not report.hosts[self.host].live):
            return True
        app = report.apps.get(self.subject or "") if self.code in _OF_APPS else None
        if app and app.last_run and self.code == Code.APP_RUN_FAILED:
            return app.last_run.result is None
        starting = {f.subject for f in report.findings if f.code is Code.APP_STARTING}
        return app is not None and self.subject in starting


@dataclass
class Alerts:
    receivers: Sequence[str]
    """A name for each, which is no secret."""
    _first_seen: dict[str, float] = field(default_factory=dict)
    _last_seen: dict[str, float] = field(default_factory=dict)

    def weigh(self, fleet: Fleet, report: Report, snapshot: Snapshot, now: float) -> Memory:
        """The memory after this look, with any new message in its outbox."""
        before, lease = snapshot.memory, snapshot.lease
        faults = {key: Fault(**fault) for key, fault in before.faults.items()}
        faults = {key: fault for key, fault in faults.items() if fault.is_watched_for(fleet)}
        present = _present(fleet, report)
        self._first_seen = {key: self._first_seen.get(key, now) for key in present}
        hidden = [key for key, fault in faults.items() if fault.may_be_hidden(report)]
        self._last_seen = {key: self._last_seen.get(key, now) for key in faults}
        self._last_seen |= dict.fromkeys([*present, *hidden], now)
        memory, failed = _with_failed_jobs(before, snapshot.jobs, now)
        bad: list[Finding] = []
        good: list[str] = []
        if lease and lease.holds:  # that run tells its own user what goes wrong
            self._first_seen.clear()
        else:
            if lease and lease.run.id != before.run:
                memory = replace(memory, run=lease.run.id)
                if lease.run.playbook in _TAKE_HOSTS_DOWN:
                    for key, finding in present.items():
                        if key not in faults or faults[key].cleared:
                            faults[key] = replace(Fault.of(finding), is_planned=True)
            if before.leader and report.leader not in (None, before.leader):
                good.append(f"{report.leader} has taken the lead from {before.leader}")
            bad = self._new(present, faults, now)
            good += self._cleared(faults, now)
        memory = replace(
            memory,
            leader=report.leader or before.leader,
            faults={key: asdict(fault) for key, fault in faults.items()},
        )
        if bad or failed or good:
            memory = self._with_message(memory, fleet, [*_told(bad), *failed], good, now)
        return memory if memory == before else replace(memory, serial=before.serial + 1)

    def _new(
        self, present: Mapping[str, Finding], faults: dict[str, Fault], now: float
    ) -> list[Finding]:
        """Once one has lasted, all that are new are told with it, so a lost rack is one message."""
        new = [key for key in present if key not in faults or faults[key].cleared]
        if not any(now - self._first_seen[key] >= LASTING for key in new):
            return []
        for key in new:
            calm = CALM_AFTER_A_RELAPSE if key in faults else CALM
            faults[key] = replace(Fault.of(present[key]), calm=calm)
        return [present[key] for key in new]

    def _cleared(self, faults: dict[str, Fault], now: float) -> list[str]:
        endings = []
        for key, fault in list(faults.items()):
            if fault.cleared:
                if now - fault.cleared > CALM_AFTER_A_RELAPSE:
                    del faults[key]
            elif now - self._last_seen[key] >= fault.calm:
                if fault.is_planned:
                    del faults[key]
                else:
                    faults[key] = replace(fault, cleared=now)
                    endings.append(fault.ending)
        return endings

    def _with_message(
        self,
        memory: Memory,
        fleet: Fleet,
        bad: Sequence[Sequence[str]],
        good: Sequence[str],
        now: float,
    ) -> Memory:
        """Each of `bad` is a headline and further lines."""
        items = [*bad, *([line] for line in good)]
        lines = [line for item in items[:_MOST_LINES] for line in item]
        if more := len(items[_MOST_LINES:]):
            lines.append(f"...and {more} more")
        others = f", and {len(items) - 1} more" if items[1:] else ""
        message = {
            "title": f"Ray cluster {fleet.settings.name}: {items[0][0][:150]}{others}",
            "body": "\n".join(lines),
            "is_fault": bool(bad),
            "time": now,
            "to": list(self.receivers),
        }
        outbox = [*memory.outbox, message] if self.receivers else []
        events = [*memory.events, *([now, item[0]] for item in items)]
        return replace(memory, outbox=outbox[-_MOST_WAITING:], events=events[-_MOST_EVENTS:])


def delivered(memory: Memory, time: float, receivers: Collection[str]) -> Memory:
    """The memory once these receivers have the message of that time."""
    outbox: list[Mapping[str, Any]] = []
    for message in memory.outbox:
        if message["time"] != time:
            outbox.append(message)
        elif waiting := [name for name in message["to"] if name not in receivers]:
            outbox.append({**message, "to": waiting})
    return replace(memory, outbox=outbox, serial=memory.serial + 1)


def _present(fleet: Fleet, report: Report) -> dict[str, Finding]:
    """The findings that are worth a message, by a key that stays the same while each lasts."""
    lost = {f.host for f in report.findings if f.code in _HOST_IS_LOST}
    present = {}
    for finding in report.findings:
        fault = Fault.of(finding)
        is_implied = finding.code in (Code.STANDBY_DOWN, Code.GATEWAY_DOWN) and finding.host in lost
        if fault.code in _TOLD and fault.is_watched_for(fleet) and not is_implied:
            present[fault.key] = finding
    return present


def _told(findings: Sequence[Finding]) -> Iterator[list[str]]:
    """Lost hosts are told together."""
    lost = [finding for finding in findings if finding.code in _HOST_IS_LOST]
    if lost[1:]:
        names = [str(finding.host) for finding in lost]
        hint = "Check their power and network; `ray-verify` finds the cause on each."
        yield [f"{len(lost)} hosts are lost: {some_of(names, 20)}", f"  fix: {hint}"]
    for finding in findings:
        if not (lost[1:] and finding.code in _HOST_IS_LOST):
            headline = f"{finding.host or 'cluster'}: {finding.message}"
            yield [headline, *replace(finding, evidence=finding.evidence[-5:]).lines()[1:]]


def _with_failed_jobs(
    memory: Memory, jobs: Sequence[JobRecord], now: float
) -> tuple[Memory, list[list[str]]]:
    """The memory with the newly failed jobs, and words for each. Scheduled runs are findings."""
    since = max(memory.since or now, now - _JOB_SECONDS)
    told, words = {key: ended for key, ended in memory.jobs.items() if ended >= since}, []
    for job in jobs:
        has_failed = job.kind == "submitted" and job.state in ("failed", "lost")
        if has_failed and job.ended and job.ended >= since and job.key not in told:
            told[job.key] = job.ended
            whose = f" of {job.submitter}" if job.submitter else ""
            headline = f"the job {job.id}{whose} {'failed' if job.state == 'failed' else 'is lost'}"
            words.append([headline, f"  | {job.message}", f"  fix: See `rayfleet logs {job.id}`."])
    return replace(memory, jobs=told, since=memory.since or now), words
