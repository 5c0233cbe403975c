"""What our action plugins share."""

import json
import signal
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from rayfleet._ansible import store
from rayfleet._ansible.variables import plain
from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, RefusalError, for_reading
from rayfleet._report import Report

Result = dict[str, Any]
_ANSWERS = ("observed", "cluster", "examined", "packed", "ansible_facts")
_MOST_SHOWN = 50


@dataclass(frozen=True)
class Run:
    """A declared fleet, and the part of it that this run is about."""

    fleet: Fleet
    scope: tuple[str, ...]
    left_out: tuple[str, ...]
    """The cluster's hosts that --limit excludes."""
    as_role: bool = False


class HostLostError(Exception):
    """A module could not be run on a host."""


class Step(ActionBase):  # type: ignore[misc]
    """One task. A refusal fails it with the findings as its message."""

    _requires_connection = False
    variables: Mapping[str, Any]

    def act(self, **arguments: Any) -> Result:
        raise NotImplementedError

    def run(self, tmp: object = None, task_vars: Mapping[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        self.variables = task_vars or {}
        try:
            return {"changed": False, **self.act(**plain(self._task.args))}
        except RefusalError as refusal:
            self.publish(Report("check", findings=refusal.findings).to_dict())
            return self.failure("Refused, with nothing changed.", refusal.findings)
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    @property
    def host(self) -> str:
        return str(self.variables["inventory_hostname"])

    @property
    def current(self) -> Run:
        run: Run = store.get("run")
        return run

    def module(self, name: str, arguments: Mapping[str, Any], seconds: int = 0) -> Result:
        """Run one of our modules on the task's host; within `seconds` of connecting, if given."""

        def give_up(*_: object) -> None:
            raise HostLostError(f"no answer in {limit} s")

        limit = seconds and seconds + int(self._play_context.timeout)
        previous = signal.signal(signal.SIGALRM, give_up)
        signal.alarm(limit)
        try:
            result: Result = self._execute_module(
                f"rayfleet.cluster.{name}", dict(arguments), task_vars=self.variables
            )
        except AnsibleError as error:  # of the connection, or of sudo
            raise HostLostError(" ".join(str(error).split())) from None
        finally:
            signal.alarm(0)
            signal.signal(signal.SIGALRM, previous)
        if result.get("failed"):
            said = (result.get(key) for key in ("msg", "module_stderr", "module_stdout"))
            raise HostLostError(" ".join(" ".join(map(str, filter(None, said))).split())[:500])
        return {key: plain(result[key]) for key in _ANSWERS if key in result}

    def head_module(self, name: str, arguments: Mapping[str, Any], seconds: int = 0) -> Result:
        """The same for a task that is delegated to the head, without which nothing can go on."""
        try:
            return self.module(name, arguments, seconds)
        except HostLostError as error:
            head = str(self._task.delegate_to or self.host)
            hint = "Check its power, its network, SSH and sudo."
            raise RefusalError(Finding(Code.HEAD_UNREACHABLE, head, str(error), hint)) from None

    def publish(self, document: Mapping[str, Any]) -> None:
        """Hand a result to the command that started this playbook, if one did."""
        if path := self.variables.get("__ray_output"):
            Path(str(path)).write_text(json.dumps(document))

    def warn(self, findings: Iterable[Finding]) -> None:
        """Once for each kind, so that a fleet of like hosts does not bury the run."""
        kinds: dict[str, list[Finding]] = {}
        for finding in findings:
            kinds.setdefault(finding.code, []).append(finding)
        for first, *more in kinds.values():
            others = f" ({len(more)} more of this kind.)" if more else ""
            where = first.host or "cluster"
            Display().warning(f"[{first.code}] {where}: {first.message}. {first.hint}{others}")

    def failure(self, headline: str, findings: Iterable[Finding]) -> Result:
        errors = for_reading(finding for finding in findings if finding.is_error)
        lines = [line for finding in errors[:_MOST_SHOWN] for line in finding.lines()]
        if more := len(errors[_MOST_SHOWN:]):
            lines.append(f"...and {more} more, which `rayfleet check` or `ray-verify` lists.")
        return {"failed": True, "changed": False, "msg": "\n".join([headline, *lines])}
