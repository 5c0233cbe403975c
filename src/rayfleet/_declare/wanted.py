"""What an entry of `ray_pip_packages` comes to. `origin` is where it was written, for messages."""

from dataclasses import dataclass, field
from pathlib import Path

from rayfleet._declare.values import InvalidError


@dataclass(frozen=True)
class Named:
    """A requirement."""

    name: str
    text: str
    origin: str = field(compare=False)


@dataclass(frozen=True)
class OwnWheel:
    name: str
    path: Path
    origin: str = field(compare=False)


@dataclass(frozen=True)
class Fault:
    origin: str
    error: InvalidError


Wanted = Named | OwnWheel
