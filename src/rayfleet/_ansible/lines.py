"""A line to a head: a process that keeps a task's connection after the task has ended.

A lease must be renewed while a host drains or reboots, when no task of the head's runs. The line
does that. It also lets one step reach every head, with no task for each. It ends with the playbook.
"""

import os
import pickle
import shutil
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from ansible.utils.display import Display

from rayfleet._ansible import store
from rayfleet._ansible.step import HostLostError, Step
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.messages import Call

T = TypeVar("T")
_CALL_SECONDS = 10
_POLL_SECONDS = 0.01


@frozen
class _Order:
    call: Call[Any]
    every: float | None = None
    """Seconds after which it is made again, until the next order."""
    parting: Call[Any] | None = None
    """What to call if the playbook ends before the next order."""


@frozen
class Line:
    folder: Path
    """Orders and answers pass through it. The process ends when it is removed."""

    @classmethod
    def open(cls, step: Step) -> Self:
        """To the host of this task."""
        line, playbook = cls(Path(tempfile.mkdtemp(dir=store.folder("line-folders")))), os.getppid()
        if os.fork() == 0:
            try:
                _detach(step)
                line._serve(step, playbook)
            finally:
                os._exit(0)
        return line

    def send(self, call: Call[Any]) -> None:
        """Has the host answer a call, without waiting for that."""
        (self.folder / "answer").unlink(missing_ok=True)
        self._put("order", _Order(call))

    def ask(self, call: Call[T], seconds: float) -> T:
        self.send(call)
        answer: T = self.answer(seconds)
        return answer

    def answer(self, seconds: float) -> Any:
        """The answer to what was sent, or HostLostError."""
        deadline = time.monotonic() + seconds
        while not (self.folder / "answer").exists():
            if time.monotonic() > deadline:
                raise HostLostError(f"no answer in {seconds} s")
            time.sleep(_POLL_SECONDS)
        if isinstance(answer := self._get("answer"), HostLostError):
            raise answer
        return answer

    def repeat(self, call: Call[Any], every: float, parting: Call[Any]) -> None:
        self._put("order", _Order(call, every, parting))

    @property
    def latest(self) -> Any:
        """What the repeated call has last answered. None if it has not."""
        return self._get("latest")

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _serve(self, step: Step, playbook: int) -> None:
        order: _Order | None = None
        due = 0.0
        while self.folder.exists() and _is_running(playbook):
            with suppress(FileNotFoundError):
                (self.folder / "order").replace(self.folder / "taken")
                order, due = self._get("taken"), 0
            # By the wall clock too, which alone goes on while a laptop sleeps.
            if order and not due - (order.every or 0) <= time.time() < due:
                due = time.time() + (order.every or 0)
                answer = _try(step, order.call)
                with suppress(FileNotFoundError):
                    if not order.every:
                        order = None
                        self._put("answer", answer)
                    elif not isinstance(answer, HostLostError):
                        self._put("latest", answer)
            time.sleep(_POLL_SECONDS)
        if order and order.parting:
            _try(step, order.parting)

    def _put(self, name: str, value: object) -> None:
        partial = self.folder / f"{name}.partial"
        partial.write_bytes(pickle.dumps(value))
        partial.replace(self.folder / name)

    def _get(self, name: str) -> Any:
        with suppress(FileNotFoundError):
            return pickle.loads((self.folder / name).read_bytes())
        return None


def _try(step: Step, call: Call[object]) -> object:
    try:
        return step.call(call, _CALL_SECONDS)
    except (HostLostError, OSError) as error:
        return HostLostError(str(error))
    finally:
        step.tidy_up()


def _detach(step: Step) -> None:
    """Lets go of all that this fork shares with Ansible, which would else wait for its end."""
    os.setsid()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    Display().verbosity = 0
    step._connection._shell.tmpdir = None  # the task removes its own
    nowhere = os.open(os.devnull, os.O_RDWR)
    for name in os.listdir("/dev/fd"):  # noqa: PTH208
        os.dup2(nowhere, int(name))


def _is_running(process: int) -> bool:
    with suppress(OSError):
        if ") Z " in Path(f"/proc/{process}/stat").read_text():  # ended, and not yet waited for
            return False
    with suppress(OSError):
        os.kill(process, 0)
        return True
    return False
