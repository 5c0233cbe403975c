"""How one step of a run hands a value to the next.

Each task runs in a process of its own. Registered results would carry secrets into `-v` output
and make every host read the whole fleet; these are files in the private folder that Ansible makes
for the run and deletes after it, and a host's task reads only its own.
"""

import pickle
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Generic, TypeVar

from ansible import constants

from rayfleet._host.frozen import frozen

T = TypeVar("T")


def _place(*parts: str) -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, "rayfleet", *parts)


def folder(*parts: str) -> Path:
    """Makes it, if it is not there."""
    path = _place(*parts)
    path.mkdir(parents=True, exist_ok=True)
    return path


def clear() -> None:
    shutil.rmtree(folder())


@frozen
class Slot(Generic[T]):
    """A place for one value of a type, or for one per host."""

    name: str

    def put(self, value: T, host: str = "") -> None:
        folder(self.name)
        self._write(value, host)

    def has(self, host: str = "") -> bool:
        return self._path(host).exists()

    def take(self, host: str = "") -> T:
        """The value that an earlier step is known to have put there."""
        value: T = pickle.loads(self._path(host).read_bytes())
        return value

    def get(self, host: str = "") -> T | None:
        return self.take(host) if self.has(host) else None

    def put_all(self, by_host: Mapping[str, T]) -> None:
        """Puts these in place of all that there were."""
        shutil.rmtree(folder(self.name))
        folder(self.name)
        for host, value in by_host.items():
            self._write(value, host)

    def get_all(self) -> dict[str, T]:
        return {path.stem: self.take(path.stem) for path in sorted(folder(self.name).iterdir())}

    def _write(self, value: T, host: str) -> None:
        self._path(host).write_bytes(pickle.dumps(value))

    def _path(self, host: str) -> Path:
        return _place(self.name, f"{host}.pickle")


class HostSet(Slot[None]):
    """A place for the names of some hosts."""

    def add(self, host: str) -> None:
        self.put(None, host)

    def set(self, hosts: Iterable[str]) -> None:
        self.put_all(dict.fromkeys(hosts))


@frozen
class ForTasks:
    """The plain values that the task files see as `__ray_run`."""

    gather_facts: bool = False
    head: str = ""
    ok: bool = False
    rounds: int = 0
    plans_again: bool = False
    in_plays: bool = False
    """Whether the phases are left to the plays that follow."""
    title: str = ""


FOR_TASKS = Slot[ForTasks]("for-tasks")
