"""One task of ours: its arguments, its connection to a host, and how it reports."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ansible import constants
from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from rayfleet import _digest
from rayfleet._ansible import calling, deadline, handed
from rayfleet._ansible.handed import Run
from rayfleet._ansible.sudo import with_sudo_cause
from rayfleet._ansible.variables import plain
from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, RefusalError, for_reading, warnings_by_kind
from rayfleet._host.wire import messages
from rayfleet._host.wire.messages import Call
from rayfleet._report import Report, format_size
from rayfleet._verify.head import Head

T = TypeVar("T")
Result = dict[str, Any]
_IN_THE_HOME = "~/.ansible/tmp"
_MOST_SHOWN = 50
_MOST_OF_A_KIND = 3
# A shared connection to a host that has gone silent ends within 16 s. A gap of 10 s does no harm.
_KEEP_ALIVE = "-oServerAliveInterval=4 -oServerAliveCountMax=3"


class HostLostError(Exception):
    """A call could not be run on a host."""


class Step(ActionBase):  # type: ignore[misc]
    """A refusal fails the task, and shows the findings."""

    _requires_connection = False
    _is_lost = False
    _facts: Result | None = None
    """Where Ansible notes the Python that it found, so as not to look again."""
    variables: dict[str, Any]
    refusal = "Refused, with nothing changed."

    def act(self, **arguments: Any) -> Result:
        raise NotImplementedError

    def run(self, tmp: object = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        self.variables = task_vars or {}
        self._notice_silence()
        self._stage_outside_the_home()
        self._find_python_quietly()
        try:
            result = {"changed": False, **self.act(**plain(self._task.args))}
            return result | {"ansible_facts": self._facts} if self._facts else result
        except RefusalError as refusal:
            self.publish(Report("check", findings=refusal.findings))
            self.report(ending=[self.refusal])
            return self.failure([self.refusal], refusal.findings)
        finally:
            self.tidy_up()

    def tidy_up(self) -> None:
        """Removes what was sent to the host."""
        shell = self._connection._shell
        with suppress(AnsibleError):
            self._remove_tmp_path(None if self._is_lost else shell.tmpdir)
        shell.tmpdir = None

    def _notice_silence(self) -> None:
        """Through shared connections of our own, since one that is open keeps its settings."""
        if (ssh := self._connection).transport == "ssh":
            extra = ssh.get_option("ssh_extra_args") or ""
            ssh.set_option("ssh_extra_args", f"{extra} {_KEEP_ALIVE}")
            # As short as Ansible's own name, since a socket's path has little room.
            name = _digest.short(self.host, *map(ssh.get_option, ("host", "port", "remote_user")))
            ssh.set_option(
                "control_path", ssh.get_option("control_path") or f"%(directory)s/{name}"
            )

    def _stage_outside_the_home(self) -> None:
        """Root cannot read what is sent to a home on NFS with root_squash."""
        shell = self._connection._shell
        if self._connection.transport != "local" and shell.get_option("remote_tmp") == _IN_THE_HOME:
            shell.set_option("remote_tmp", "/var/tmp")

    def _find_python_quietly(self) -> None:
        """Any Python will do for our modules, so which one Ansible finds is worth no warning."""
        delegate = self._task.delegate_to
        own = self.variables["ansible_delegated_vars"][delegate] if delegate else self.variables
        if constants.config.get_config_value("INTERPRETER_PYTHON", variables=own) == "auto":
            own["ansible_python_interpreter"] = "auto_silent"

    @property
    def host(self) -> str:
        return str(self._task.delegate_to or self.variables["inventory_hostname"])

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @cached_property
    def current(self) -> Run:
        return handed.RUN.take()

    def head(self, fleet: Fleet) -> Head:
        """For a task that runs there."""
        return Head(fleet, self.call_head)

    def call(self, call: Call[T], seconds: int = 0) -> T:
        """Has the task's host answer a call; within `seconds` of connecting, if given."""
        with self._reaching(seconds and seconds + int(self._play_context.timeout)):
            result: Result = self._execute_module(
                calling.MODULE, calling.request(call), task_vars=self.variables
            )
        _raise_if_failed(result)
        self._is_lost = False
        self._facts = plain(result.get("ansible_facts")) or self._facts
        answer: T = messages.decode(str(result["answer"]))
        return answer

    def call_head(self, call: Call[T], seconds: int = 0) -> T:
        """The same for a task on the head, without which nothing can go on."""
        try:
            return self.call(call, seconds)
        except HostLostError as error:
            raise RefusalError(head_unreachable(self.host, str(error))) from None

    def install(self, names: Sequence[str]) -> None:
        """Through Ansible's `package`, as if this task were one."""
        task = self._task.copy()
        task.args = {"name": list(names), "state": "present", "update_cache": True}
        package = self._shared_loader_obj.action_loader.get(
            "ansible.builtin.package",
            task=task,
            connection=self._connection,
            play_context=self._play_context,
            loader=self._loader,
            templar=self._templar,
        )
        with self._reaching(0):
            _raise_if_failed(package.run(task_vars=self.variables))

    def send(self, source: str) -> str:
        """Returns where the file now is on the host. Unlike `copy`, this reads it only once."""
        self.report(host=self.host, doing=f"receiving {format_size(Path(source).stat().st_size)}")
        with self._reaching(0):
            shell = self._connection._shell
            target = shell.join_path(shell.tmpdir or self._make_tmp_path(), Path(source).name)
            with self._uncompressed():
                self._transfer_file(source, target)
        return str(target)

    @contextmanager
    def _reaching(self, limit: int) -> Iterator[None]:
        try:
            with deadline.within(limit, AnsibleError(f"no answer in {limit} s")):
                yield
        except AnsibleError as error:  # of the connection, or of sudo
            self._is_lost = True
            raise HostLostError(with_sudo_cause(" ".join(str(error).split()))) from None

    @contextmanager
    def _uncompressed(self) -> Iterator[None]:
        """Ansible has SSH compress by default, which for wheels takes longer than sending them."""
        connection = self._connection
        usual = connection.get_option("ssh_args") if connection.transport == "ssh" else ""
        words = shlex.split(usual or "")
        if "-C" not in words:
            yield
            return
        words.remove("-C")
        connection.set_option(
            "ssh_args", shlex.join(["-oControlPath=none", *words, *_KEEP_ALIVE.split()])
        )
        try:
            yield
        finally:
            connection.set_option("ssh_args", usual)

    def conceal_answers(self) -> None:
        """With -vvv, the connection prints what modules return."""
        self._connection._play_context.no_log = True

    def publish(self, result: Report | Mapping[str, Any]) -> None:
        """Hand a result to the command that started this playbook, if one did."""
        if path := self.variables.get("__ray_output"):
            document = result.to_dict() if isinstance(result, Report) else result
            Path(str(path)).write_text(json.dumps(document))

    def report(self, **news: object) -> None:
        """Tell the command that started this playbook how it goes, if that one listens."""
        if path := self.variables.get("__ray_news"):
            with Path(str(path)).open("ab", buffering=0) as feed:  # so that lines stay whole
                feed.write(f"{json.dumps(news)}\n".encode())

    def say(self, *lines: str) -> None:
        if lines:
            Display().display("\n".join(f"  {line}" for line in lines))

    def warn(self, findings: Iterable[Finding]) -> None:
        """Once for each kind, so that a fleet of like hosts does not bury the run."""
        for alike in warnings_by_kind(findings):
            for finding in alike[:_MOST_OF_A_KIND]:
                said = f" ({' '.join(finding.evidence)})" if finding.evidence else ""
                where = finding.host or "cluster"
                Display().warning(
                    f"[{finding.code}] {where}: {finding.message}{said}. {finding.hint}"
                )
            if more := len(alike[_MOST_OF_A_KIND:]):
                Display().warning(f"[{alike[0].code}] {more} more of this kind.")

    def failure(self, headlines: Iterable[str], findings: Iterable[Finding]) -> Result:
        errors = for_reading(finding for finding in findings if finding.is_error)
        lines = [line for finding in errors[:_MOST_SHOWN] for line in finding.lines()]
        if more := len(errors[_MOST_SHOWN:]):
            lines.append(f"...and {more} more, which `rayfleet check` or `ray-verify` lists.")
        return self.failing("\n".join([*headlines, *lines]))

    def failing(self, text: str) -> Result:
        """Ansible prints a task's message twice, so the text is shown apart from that."""
        Display().display(text, color=constants.COLOR_ERROR, stderr=True)
        return {"failed": True, "changed": False, "msg": "The cause is told above."}


def _raise_if_failed(result: Mapping[str, Any]) -> None:
    if result.get("failed"):
        said = (result.get(key) for key in ("msg", "module_stderr", "module_stdout"))
        raise HostLostError(" ".join(" ".join(map(str, filter(None, said))).split())[:500])


def head_unreachable(head: str, why: str) -> Finding:
    return Finding(Code.HEAD_UNREACHABLE, head, why, "Check its power, its network, SSH and sudo.")
