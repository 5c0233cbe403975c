"""The kinds of message between the controller and a host, and how they travel as JSON.

Each message is a dataclass in this package. The controller makes one, and the host gets an equal
one and runs it, so a renamed field is a type error and not a fault on a host.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields, is_dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from rayfleet._host.frozen import frozen

if TYPE_CHECKING:
    from rayfleet._host.system.ledger import Ledger

T_co = TypeVar("T_co", covariant=True)
A = TypeVar("A", bound="Answer")

_PACKAGE = "rayfleet._host."
_CLASS = "\0class"  # no name that a user gives can hold this


class Call(Generic[T_co]):
    """One request to a host, which `run` answers there. A feature's questions are calls too."""

    changes_the_host: ClassVar[bool] = False

    def run(self) -> T_co:
        raise NotImplementedError


class Answer:
    """What an action reports back, for later actions or for the user."""


@dataclass
class Answers:
    """All that the hosts have answered in the phases so far."""

    by_host: dict[str, list[Answer]] = field(default_factory=dict)

    def of(self, host: str, kind: type[A]) -> list[A]:
        """That host's answers of one kind, the latest last."""
        return [answer for answer in self.by_host.get(host, ()) if isinstance(answer, kind)]


@frozen
class Remark(Answer):
    """Something that the user should read."""

    text: str


@frozen
class Action:
    """One change to a host. This base does nothing, and stands in where a run only previews."""

    only_reads: ClassVar[bool] = False
    answers_with_a_secret: ClassVar[bool] = False

    def completed(self, host: str, answers: Answers) -> Action:
        """This action with what it takes from earlier answers. The controller calls it."""
        return self

    def undoable(self, journal: str) -> Action:
        """This action, made to keep what it replaces in that rollout's journal if it can."""
        return self

    def run(self, ledger: Ledger) -> Answer | None:
        """Makes the change, on the host."""
        return None


@frozen
class Delivery:
    """An archive on the controller, which is sent ahead of the action that names it."""

    path: str
    checksums: dict[str, str]


@frozen
class Receiving(Action):
    """An action that may need an archive from the controller."""

    delivery: Delivery | None


def encode(message: object) -> str:
    return json.dumps(message, default=_as_map)


def decode(text: str) -> Any:
    return json.loads(text, object_hook=_as_dataclass)


def _as_map(message: Any) -> dict[str, object]:
    kind = type(message)
    name = f"{kind.__module__.removeprefix(_PACKAGE)}:{kind.__name__}"
    return {_CLASS: name, **{each.name: getattr(message, each.name) for each in fields(message)}}


def _as_dataclass(found: dict[str, Any]) -> object:
    if _CLASS not in found:
        return found
    module, _, name = found.pop(_CLASS).partition(":")
    kind = getattr(import_module(_PACKAGE + module), name)
    if not (isinstance(kind, type) and is_dataclass(kind) and kind.__module__.startswith(_PACKAGE)):
        raise ValueError(f"{name} is not a message")
    return kind(**found)
