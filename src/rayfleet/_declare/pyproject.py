"""What a folder's pyproject.toml says. How to build or resolve it is left to uv."""

import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rayfleet._declare.values import InvalidError
from rayfleet._host.frozen import frozen


@frozen
class Choice:
    """What the names in brackets after a path ask for."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, names: Collection[str], extras: Collection[str], groups: Collection[str], file: Path
    ) -> Self:
        """A name that is both means the extra."""
        for name in names:
            if canonicalize_name(name) not in (known := [*extras, *groups]):
                hint = f"Use one of {', '.join(known)}." if known else "Take it out."
                raise InvalidError(f"{file} has no extra or dependency group {name}", hint)
        return cls(
            tuple(name for name in names if canonicalize_name(name) in extras),
            tuple(name for name in map(canonicalize_name, names) if name not in extras),
        )


@frozen
class Pyproject:
    folder: Path
    document: Mapping[str, Any]
    """Empty if the folder has no such file."""
    name: str | None
    pythons: SpecifierSet
    dynamic: Sequence[str]
    dependencies: Sequence[Requirement]
    extras: Mapping[str, Sequence[Requirement]]
    groups: Mapping[str, object]
    uv: Mapping[str, Any]
    poetry: Mapping[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Self:
        file = folder / "pyproject.toml"
        document = read_toml(file) if file.exists() else {}
        with mistakes_in(file, "[tool] or [dependency-groups]"):
            uv, poetry = (dict(document.get("tool", {}).get(name, {})) for name in ("uv", "poetry"))
            groups = by_canonical_name(document.get("dependency-groups", {}))
        with mistakes_in(file, "[project]"):
            project = dict(document.get("project", {}))
            extras = by_canonical_name(project.get("optional-dependencies", {}))
            return cls(
                folder,
                document,
                name=canonicalize_name(project["name"]) if "name" in project else None,
                pythons=SpecifierSet(project.get("requires-python", "")),
                dynamic=list(project.get("dynamic", ())),
                dependencies=list(map(Requirement, project.get("dependencies", ()))),
                extras={extra: list(map(Requirement, lines)) for extra, lines in extras.items()},
                groups=groups,
                uv=uv,
                poetry=poetry,
            )

    @property
    def file(self) -> Path:
        return self.folder / "pyproject.toml"

    @property
    def is_dynamic(self) -> bool:
        """Only a build tells its dependencies."""
        if "dependencies" in self.poetry and "dependencies" not in self.document.get("project", {}):
            return True
        return "dependencies" in self.dynamic or "optional-dependencies" in self.dynamic

    @property
    def is_package(self) -> bool:
        """It has code to install, and is not only some scripts."""
        if self.uv.get("package") is False or self.poetry.get("package-mode") is False:
            return False
        if (self.folder / "setup.py").exists():
            return True
        if not self.name and not self._is_named_elsewhere:
            return False
        folders = ("src", (self.name or "src").replace("-", "_"))
        has_code = any((self.folder / name).is_dir() for name in folders)
        return has_code or "build-system" in self.document or self.uv.get("package") is True

    @property
    def _is_named_elsewhere(self) -> bool:
        setup = self.folder / "setup.cfg"
        if setup.is_file() and b"[metadata]" in setup.read_bytes():
            return True
        return "name" in self.poetry or "flit" in self.document.get("tool", {})

    def choose(self, names: Collection[str]) -> Choice:
        extras = [*self.extras]
        is_unsaid = "optional-dependencies" in self.dynamic or "extras" in self.poetry
        if is_unsaid or (self.is_package and not self.name):
            # Only a build tells its extras, so any name but a group's may be one.
            extras += (name for name in map(canonicalize_name, names) if name not in self.groups)
        return Choice.of(names, extras, self.groups, self.file)

    def group(self, name: str) -> list[Requirement]:
        # The watcher imports this module on heads, whose `packaging` may be too old for this.
        from packaging.dependency_groups import resolve_dependency_groups

        with mistakes_in(self.file, "[dependency-groups]"):
            lines = resolve_dependency_groups(self.document["dependency-groups"], name)
            return list(map(Requirement, lines))

    def requirements(self, choice: Choice) -> list[Requirement]:
        found = [*self.dependencies]
        for extra in choice.extras:
            found += self.extras.get(canonicalize_name(extra), ())
        for group in choice.groups:
            found += self.group(group)
        return found


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InvalidError(f"cannot read {path}: {error}", "Correct the file.") from None


def by_canonical_name(table: Mapping[str, Any]) -> dict[str, Any]:
    return {canonicalize_name(name): value for name, value in table.items()}


@contextmanager
def mistakes_in(file: Path, part: str) -> Iterator[None]:
    """Refuses a file in which a value that the block reads has the wrong form."""
    try:
        yield
    except InvalidError:
        raise
    except (ValueError, TypeError, AttributeError, LookupError, ExceptionGroup) as error:
        first = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        cause = f"{file} has a mistake in {part}: {' '.join(str(first).split())}"
        raise InvalidError(cause, "Correct the file.") from None
