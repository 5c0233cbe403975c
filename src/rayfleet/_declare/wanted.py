"""What an entry of `ray_pip_packages` comes to. `origin` is where it was written, for messages."""

from dataclasses import field
from pathlib import Path

from packaging.specifiers import SpecifierSet

from rayfleet._declare.values import InvalidError
from rayfleet._host.frozen import frozen

FROM_INVENTORY = "Correct the path; a relative one starts at the inventory."


@frozen
class Named:
    """A requirement."""

    name: str
    text: str
    origin: str = field(compare=False)
    url: str | None = None
    hashes: frozenset[str] = frozenset()
    """The SHA-256 of each file that may be taken for it. With none, any may."""
    files: tuple[str, ...] = ()
    """Where those files are, if not on the cluster's indexes."""


@frozen
class Constraint:
    """Limits the version of a package, if anything else asks for it."""

    name: str
    text: str
    origin: str = field(compare=False)


@frozen
class OwnWheel:
    name: str
    path: Path
    origin: str = field(compare=False)


@frozen
class Local:
    """A package's folder or archive on the controller. Only a build tells some their name."""

    name: str | None
    path: Path
    extras: tuple[str, ...] = ()
    marker: str | None = None


@frozen
class Project:
    """The dependencies and uv's settings in a folder's pyproject.toml, without its own package."""

    name: str | None
    path: Path
    extras: tuple[str, ...] = ()
    is_dynamic: bool = False
    """Its dependencies may come from any file in the folder."""


@frozen
class Group:
    """A dependency group of the project in a folder."""

    name: str
    path: Path


@frozen
class Index:
    url: str
    is_flat: bool = False
    """A page or folder of files, as for --find-links."""


@frozen
class PythonRange:
    text: str
    origin: str = field(compare=False)

    def allows(self, minor: str) -> bool:
        return any(SpecifierSet(self.text).filter(f"{minor}.{patch}" for patch in range(30)))


Wanted = Named | Constraint | OwnWheel | Local | Project | Group | Index | PythonRange


@frozen
class Fault:
    origin: str
    error: InvalidError
