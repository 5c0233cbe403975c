"""Asking the head about the cluster, once or until it is as it should be."""

import time
from collections.abc import Callable, Collection, Iterator
from typing import Protocol, TypeVar

from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, RefusalError
from rayfleet._host.calls.read_cluster import ReadCluster
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.cluster import Cluster, NoAnswer
from rayfleet._host.wire.messages import Call
from rayfleet._report import Report
from rayfleet._verify import report as reports

T = TypeVar("T")

_READ_SECONDS = 10
_PROBE_SECONDS = 20
FORGETTING_SECONDS = 90  # the head takes about a minute to call a silent node dead


class Clock(Protocol):
    def monotonic(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


class Caller(Protocol):
    def __call__(self, call: Call[T], seconds: int, /) -> T:
        """Has the head answer a call within some seconds, or raises RefusalError."""


@frozen
class Head:
    fleet: Fleet
    call: Caller
    clock: Clock = time

    def answer(
        self,
        probe: Collection[str] = (),
        *,
        work: bool = False,
        last_try: bool = True,
        about: Collection[str] = (),
    ) -> Cluster | NoAnswer:
        """With `about`, only those hosts matter. If all are workers, the answer is brief."""
        workers = list(about) if {layout.HEAD_NODE, *self.fleet.heads}.isdisjoint(about) else []
        call = ReadCluster(work, list(probe), _PROBE_SECONDS, last_try, workers)
        return self.call(call, _READ_SECONDS + call.further_seconds)

    def read(
        self, probe: Collection[str] = (), *, last_try: bool = True, about: Collection[str] = ()
    ) -> Cluster:
        answer = self.answer(probe, last_try=last_try, about=about)
        if isinstance(answer, NoAnswer):
            raise RefusalError(reports.head_failure(self.fleet.head, answer))
        return answer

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
        *,
        is_about_them_alone: bool = False,
    ) -> Report:
        """Polls until the report on these hosts has no error, or the time is up."""
        for waited in self.tries():
            is_last = waited >= wait  # a report that the user may get to see tells of all
            about = names if is_about_them_alone and not is_last else ()
            try:
                cluster = self.read(probe, last_try=is_last, about=about)
            except RefusalError as refusal:
                report = reports.unchecked_report(self.fleet, names, *refusal.findings)
            else:
                report = (
                    judge(cluster) if judge else reports.live_report(self.fleet, cluster, names)
                )
            if report.ok or waited >= self._patience(report, wait):
                break
        return report

    def _patience(self, report: Report, wait: float) -> float:
        codes = {f.code for f in report.findings if f.is_error} - {Code.TOTALS_DRIFT}
        if not wait or codes == {Code.APP_TAKEN_BACK}:
            return 0
        if codes == {Code.NODE_DUPLICATED}:  # one that went without a word is listed for a while
            return max(wait, FORGETTING_SECONDS)
        if codes == {Code.APP_STARTING}:  # for a version to fail, and the last one to return
            timeouts = [app.timeout for app in self.fleet.settings.apps.values()]
            return wait + 2 * max(timeouts, default=0)
        return wait
