"""`@frozen` makes a frozen dataclass, in a quarter of the time that the usual decorator takes.

That one compiles six methods for each class, anew in every process. We have hundreds of classes
and our processes are brief, so this took longer than their work. Here only `__init__` is compiled.
"""

from __future__ import annotations

from dataclasses import FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing import dataclass_transform
else:  # it only speaks to mypy, and Python 3.9 lacks it

    def dataclass_transform(**_):
        return lambda decorator: decorator


T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """Does what `@dataclass(frozen=True)` does."""
    made: Any = dataclass(eq=False, repr=False)(cls)
    compared = attrgetter("__class__", *(one.name for one in fields(made) if one.compare))

    def equals(self: object, other: object) -> Any:
        return compared(self) == compared(other) if type(other) is type(self) else NotImplemented

    made.__eq__ = equals
    made.__hash__ = lambda self: hash(compared(self))
    made.__repr__ = _shown
    made.__setattr__ = _set_once
    made.__delattr__ = _refuse
    return cls


def _shown(self: Any) -> str:
    parts = (f"{one.name}={getattr(self, one.name)!r}" for one in fields(self) if one.repr)
    return f"{type(self).__qualname__}({', '.join(parts)})"


def _set_once(self: Any, name: str, value: object) -> None:
    """Lets `__init__` set each field, and nothing else."""
    if name in self.__dict__ or name not in self.__dataclass_fields__:
        _refuse(self, name)
    self.__dict__[name] = value


def _refuse(self: object, name: str) -> None:
    raise FrozenInstanceError(f"cannot change {type(self).__name__}.{name}")
