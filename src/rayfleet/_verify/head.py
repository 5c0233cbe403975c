"""Asking the head about the cluster, once or until it is as it should be."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, RefusalError
from rayfleet._report import Report
from rayfleet._verify import report as reports
from rayfleet._verify.live import Cluster

_READ_SECONDS = 10
_PROBE_SECONDS = 20
FORGETTING_SECONDS = 90  # the head takes about a minute to call a silent node dead


class Clock(Protocol):
    def monotonic(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


@dataclass(frozen=True)
class Head:
    fleet: Fleet
    module: Callable[[str, Mapping[str, Any], int], Mapping[str, Any]]
    """Runs one of our modules there within some seconds, or raises RefusalError."""
    clock: Clock = time

    def answer(self, probe: Collection[str] = (), **more: bool) -> Mapping[str, Any]:
        asked = {"probe": list(probe), "probe_seconds": _PROBE_SECONDS, **more}
        seconds = _READ_SECONDS + 3 * _PROBE_SECONDS * bool(probe)
        return dict(self.module("_read_cluster", asked, seconds)["cluster"])

    def read(self, probe: Collection[str] = (), **more: bool) -> Cluster:
        answer = self.answer(probe, **more)
        if "error" in answer:
            raise RefusalError(reports.head_failure(self.fleet.head, answer))
        return Cluster.from_dict(answer)

    def tries(self) -> Iterator[float]:
        """The seconds since the first, for as long as the caller goes on."""
        start = self.clock.monotonic()
        while True:
            yield self.clock.monotonic() - start
            self.clock.sleep(0.5)

    def compare(
        self,
        names: Collection[str],
        wait: float,
        probe: Collection[str] = (),
        judge: Callable[[Cluster], Report] | None = None,
    ) -> Report:
        """Polls until the report on these hosts has no error, or the time is up."""
        for waited in self.tries():
            try:
                cluster = self.read(probe, last_try=waited >= wait)
            except RefusalError as refusal:
                report = reports.unchecked_report(self.fleet, names, *refusal.findings)
            else:
                report = (
                    judge(cluster) if judge else reports.live_report(self.fleet, cluster, names)
                )
            patience = max(wait, FORGETTING_SECONDS) if wait and _clears_by_itself(report) else wait
            if report.ok or waited >= patience:
                break
        return report


def _clears_by_itself(report: Report) -> bool:
    """A node that went without a word is listed beside its successor for a while."""
    codes = {finding.code for finding in report.findings if finding.is_error}
    return codes - {Code.TOTALS_DRIFT} == {Code.NODE_DUPLICATED}
