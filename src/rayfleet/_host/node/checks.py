"""Runs the host's `ray_checks`, and keeps the verdict on each."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from rayfleet._host.frozen import frozen
from rayfleet._host.node.timing import Clock
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.cluster import Verdict
from rayfleet._host.wire.records import CheckList, CheckSpec

IN_A_ROW = 2  # results that it takes to turn a verdict, so that one flap changes nothing
OUTPUT_BYTES = 500
FILES = (layout.CHECKS, layout.SPARE_CHECKS)


@frozen
class Result:
    """What came of one run of a command."""

    status: int | None
    """None if it could not be started, or did not end in time."""
    output: str

    @property
    def passed(self) -> bool:
        return self.status == 0


def execute(command: Sequence[str], seconds: float) -> Result:
    environment = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
    # The supervisor's own Python may be from before the last edit of the packages.
    environment["PATH"] = f"{layout.CURRENT}/bin:{os.environ.get('PATH', os.defpath)}"
    try:
        with tempfile.TemporaryFile() as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(command, env=environment, start_new_session=True, **streams)
            try:
                status = process.wait(seconds)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)  # with no wait: a lost mount may hold it
                return Result(None, f"no result in {seconds} s")
            log.seek(max(0, log.tell() - OUTPUT_BYTES))
            said = log.read().decode(errors="replace").strip()
    except (OSError, ValueError) as error:
        return Result(None, str(error))
    return Result(status, said or (f"exit status {status}" if status else ""))


def installed() -> tuple[Mapping[str, CheckSpec] | None, list[str]]:
    """The host's checks, or None if no file tells them, and the files that are damaged."""
    if not any(map(disk.exists, FILES)):
        return {}, []
    found = {path: CheckList.read(disk.read_text(path)) for path in FILES}
    intact = [listed.checks for listed in found.values() if listed]
    return next(iter(intact), None), [path for path, listed in found.items() if not listed]


@dataclass
class Check:
    spec: CheckSpec
    ok: bool | None = None
    """None until there is a verdict."""
    output: str = ""
    contrary: int = 0
    due: float = 0

    def take(self, result: Result) -> None:
        self.output = result.output
        self.contrary = 0 if result.passed == self.ok else self.contrary + 1
        if self.contrary >= IN_A_ROW or (result.passed and self.ok is None):
            self.ok, self.contrary = result.passed, 0

    def edited(self, spec: CheckSpec) -> Check:
        """This check under a new spec. It keeps its verdict until its own results turn it."""
        if spec == self.spec:
            return self
        if self.spec.guards and not spec.guards:  # the old verdict must not drain the node
            return Check(spec)
        return Check(spec, self.ok, self.output)


class Checks:
    """`guardable` is all that a check could guard on this node."""

    def __init__(
        self,
        clock: Clock,
        guardable: Collection[str],
        *,
        is_head: bool,
        run: Callable[[Sequence[str], float], Result] = execute,
    ) -> None:
        self._clock, self._guardable, self._is_head, self._run = clock, guardable, is_head, run
        self._checks: dict[str, Check] = {}
        self._are_known = False
        self.damaged: list[str] = []

    def run_once(self) -> None:
        """Runs all, before the node starts. Nothing runs there yet, so one failure is enough."""
        self._reload()
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._try, self._checks.values()))
        for check in self._checks.values():
            check.ok, check.contrary = bool(check.ok), 0

    def run_due(self) -> None:
        """Starts those whose time has come, and does not wait for them."""
        if not self._are_known:
            self.run_once()
        self._reload()
        for check in self._checks.values():
            if check.due <= self._clock.now():
                check.due = float("inf")
                self._clock.spawn(self._try, check)

    def _try(self, check: Check) -> None:
        check.take(self._run(check.spec.command, check.spec.timeout))
        check.due = self._clock.now() + check.spec.every

    def _reload(self) -> None:
        specs, self.damaged = installed()
        if specs is None:  # those that were read last stay in force
            return
        self._are_known = True
        self._checks = {
            name: self._checks[name].edited(spec) if name in self._checks else Check(spec)
            for name, spec in specs.items()
        }

    def _failing(self) -> dict[str, Check]:
        return {name: check for name, check in self._checks.items() if check.ok is False}

    @property
    def withdrawn(self) -> set[str]:
        """The resources that are not to be offered."""
        if not self._are_known:
            return set(self._guardable)
        return {name for check in self._failing().values() for name in check.spec.guards}

    @property
    def objection(self) -> str | None:
        """Why the whole node is to stay out of the cluster, if it is."""
        if not self._are_known and not self._is_head:
            return f"{layout.CHECKS} is damaged"
        whole = [name for name, check in self._failing().items() if not check.spec.guards]
        return f"the check {whole[0]} fails" if whole else None

    def report(self) -> dict[str, Verdict]:
        return {
            name: Verdict(check.ok, check.output, check.spec.guards)
            for name, check in self._checks.items()
            if check.ok is not None
        }
