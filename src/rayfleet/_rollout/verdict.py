"""The last word of a run, which says only what was seen."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from rayfleet._change.request import Request
from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, some_of
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.cluster import Cluster
from rayfleet._report import Report
from rayfleet._rollout.progress import Progress
from rayfleet._verify import report as reports
from rayfleet._verify import status_notes
from rayfleet._verify.diagnose import unreachable
from rayfleet._verify.head import Head

VERIFIED = ("converge", "restart", "rotate")
_DONE = {"stop": "Stopped", "remove": "Removed", "uninstall": "Uninstalled", "reboot": "Rebooted"}


@frozen
class Looking:
    """How the cluster is to be verified."""

    wait: float = 0
    probe: bool = False
    strict: bool = False


def final_report(
    head: Head, request: Request, progress: Progress | None, lost: Mapping[str, str], how: Looking
) -> Report:
    """The report, before any host is asked for a cause. With no progress, the run only looked."""
    fleet, names = head.fleet, request.scope
    failures = progress.failures if progress else {}
    if progress and (progress.stopped or request.verb not in VERIFIED):
        gate = progress.report if progress.report and not progress.report.ok else None
        report = (gate or Report("verify", fleet.settings.name)).with_findings(*progress.refusal)
    else:
        unproven = names if how.probe else progress.unproven if progress else ()
        probe = [
            n for n in unproven if n not in lost and n not in failures and not fleet.nodes[n].hold
        ]

        def judge(cluster: Cluster) -> Report:
            # A role may have the head to itself, before the workers that its apps need are there.
            is_early = request.as_role and any(reports.absent_among(fleet.members, cluster))
            report = reports.live_report(
                fleet, cluster, names, strict=how.strict, off=lost, is_midway=is_early
            )
            absent = reports.absent_among(request.left_out, cluster) if progress else ()
            return report.with_findings(*absent)

        # What is known to have failed will not come right by waiting.
        wait = 0 if failures and not probe else how.wait
        report = head.compare(names, wait, probe, judge)
    told = {(f.code, f.host) for f in report.findings}
    more = [
        *(lost_host(fleet, request, name, why) for name, why in lost.items()),
        *failures.values(),
    ]
    return report.with_findings(*(f for f in more if (f.code, f.host) not in told))


def lost_host(fleet: Fleet, request: Request, name: str, why: str) -> Finding:
    node = fleet.nodes[name]
    if request.verb == "remove":
        message = "was not cleaned, since it cannot be reached; if it boots, it stays out"
        hint = "It still has the token. Wipe it, or take it out and run rotate_secrets."
    elif request.verb == "move" or (request.verb == "restore" and not node.is_head):
        message, hint = f"cannot be reached: {why}", "Check its power, its network and SSH."
    elif node.hold:
        message = "is on hold, and cannot be reached"
        hint = "Once the site playbook has run with that hold, it stays out when it boots."
    elif node.optional:
        return status_notes.off(name)
    else:
        return unreachable(name, why)
    return Finding(Code.HOST_UNREACHABLE, name, message, hint, "warning")


def suspects(report: Report, known: Collection[str]) -> list[str]:
    """The hosts to ask for a cause: those with no working node, unless theirs is `known`."""
    errors = (f for f in report.findings if f.is_error and f.code in reports.NEEDS_DIAGNOSIS)
    return sorted({f.host for f in errors if f.host}.difference(known))


def with_causes(fleet: Fleet, report: Report, causes: Sequence[Finding]) -> Report:
    """An optional host that turns out to be off is no longer at fault."""
    unreached = (c.host for c in causes if c.code is Code.HOST_UNREACHABLE)
    off = [host for host in unreached if host and fleet.nodes[host].optional]
    kept = [f for f in (*report.findings, *causes) if f.host not in off]
    findings = sorted(
        [*kept, *map(status_notes.off, off)], key=lambda f: (f.host is None, f.host or "")
    )
    return replace(report, findings=tuple(findings))


def success(fleet: Fleet, request: Request, report: Report, progress: Progress | None) -> str:
    names = request.scope
    if request.verb == "move":
        return f"{request.leader} leads the cluster {fleet.settings.name}."
    if request.verb == "restore":
        return "The heads have the backup's credentials and package lock. Now run site."
    if request.verb not in VERIFIED:
        done = list(
            {h: None for p in (progress.phases if progress else ()) for h in p.work if h in names}
        )
        words = (
            f"{_DONE[request.verb]}: {some_of(done, 20)}." if done else "Nothing had to be done."
        )
        if request.verb == "remove":
            words += f" Now take {', '.join(names)} out of the inventory, and run site."
        return words
    led = f" {report.leader} leads." if fleet.settings.failover else ""
    live = [name for name, host in report.hosts.items() if host.live]
    total, cluster = len(fleet.members), fleet.settings.name
    if len(live) == total:
        return f"The cluster {cluster} matches the inventory: all {total} nodes.{led}"
    return (
        f"As declared: {some_of(live) or 'no node'} ({len(live)} of the cluster's {total} hosts)."
    )


def failure(
    request: Request, report: Report, progress: Progress | None, back: Progress | None
) -> Iterator[str]:
    """The lines that go before the findings."""
    if back:
        yield from _went_back(back)
    elif progress and progress.stopped and progress.phase:
        where = "before" if progress.refusal else "in"
        yield f'The rollout stopped {where} "{progress.phase.title}".'
        later = progress.phases[progress.done + (not progress.refusal) :]
        if waiting := list({host: None for phase in later if phase.outage for host in phase.work}):
            yield f"Their turn did not come: {some_of(waiting, 20)}."
    elif request.verb not in VERIFIED:
        yield "Not every host could be reached or changed."
    elif report.live_totals is None:
        yield "The cluster could not be checked."
    else:
        yield "The cluster does not match the inventory."


def _went_back(back: Progress) -> Iterator[str]:
    report = back.report
    if report and report.ok and not back.failures:
        yield f"The new version failed, so the hosts went back to Ray {back.version}, and are up."
        yield "Put the inventory back too, and `ray-verify` confirms it."
        return
    yield f"The new version failed, and so did going back to Ray {back.version}. The hosts now:"
    for host in back.phases[0].work:
        failed = back.failures.get(host)
        files = (
            f"may not have its old files back: it {failed.message}"
            if failed
            else "has its old files back"
        )
        if not report or report.live_totals is None:
            node = "whether its node is up is unknown, since the head does not answer"
        elif errors := [f.message for f in report.findings if f.host == host and f.is_error]:
            node = f"is not well: {errors[0]}"
        else:
            node = (
                "its node is up"
                if host in report.hosts and report.hosts[host].live
                else "has no node"
            )
        yield f"  {host}: {files}; {node}"
    yield "Correct the cause, or put the inventory back, and run site again. What failed first:"
