"""Whether a uv.lock was made from its projects as they are now.

A lock records what each project asked for, and that is compared here. `uv lock --check` cannot
serve: it needs a Python that the project allows, and the index settings of whoever made the lock.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from rayfleet._declare import workspaces
from rayfleet._declare.markers import ANY_HOST
from rayfleet._declare.pyproject import Pyproject, by_canonical_name, mistakes_in, read_toml
from rayfleet._declare.values import InvalidError
from rayfleet._host.frozen import frozen

Table = Mapping[str, Any]
Host = Mapping[str, str]
"""The values of the markers, with that of `extra`."""
_FOLDERS = ("editable", "virtual", "directory")
_PLACES = (*_FOLDERS, "path", "url", "workspace")
_REFS = ("rev", "tag", "branch")
_SETTINGS = {"constraints": "constraint-dependencies", "overrides": "override-dependencies"}


@frozen
class _Demand:
    """A requirement, in a form that is the same whether a project or its lock wrote it."""

    name: str
    extras: frozenset[str]
    limit: SpecifierSet | tuple[str, str | None] | None
    """Versions, or a git repository and its ref. Where a file or folder is, uv checks later."""


@frozen
class _Asked:
    """A project's requirement, with its entries in [tool.uv.sources]."""

    requirement: Requirement
    sources: Sequence[Table]

    def demand(self, host: Host) -> _Demand:
        source = next((entry for entry in self.sources if _holds(_marker(entry), host)), {})
        demand, url = _demand(self.requirement.name, self.requirement.extras), self.requirement.url
        if "git" in source:
            return replace(demand, limit=_repository(source["git"], source))
        if source.keys() & _PLACES:
            return demand
        if not url:
            return replace(demand, limit=self.requirement.specifier)
        if url.startswith("git+"):
            path, _, ref = urlsplit(url).path.partition("@")
            return replace(demand, limit=_repository(path, {"rev": unquote(ref)}))
        return demand


def refuse_stale(path: Path, listed: Sequence[Pyproject], groups: Sequence[str]) -> None:
    """The groups are those of the first listed project that are asked for."""
    with mistakes_in(path, "itself or its projects"):
        change = next(_Lock(path).changes(listed, groups), None)
    if change:
        raise InvalidError(f"{path} is out of date: {change}", f"Run `uv lock` in {path.parent}.")


class _Lock:
    def __init__(self, path: Path) -> None:
        self._document = read_toml(path)
        self._root = Pyproject.read(path.parent)
        self._manifest = self._document.get("manifest", {})
        self._hosts = list(_hosts(SpecifierSet(self._document.get("requires-python", ""))))
        self._packages = {
            (path.parent / package["source"][kind]).resolve(): package
            for package in self._document.get("package", ())
            for kind in package["source"].keys() & _FOLDERS
        }

    def changes(self, listed: Sequence[Pyproject], groups: Sequence[str]) -> Iterator[str]:
        for project in listed:
            if project.name and project.folder not in self._packages:
                yield f"it lacks {project.name}"
        for folder, package in self._packages.items():
            if (project := Pyproject.read(folder)).name:
                yield from self._of_project(project, package)
        for group in groups:
            yield from self._of_group(listed[0], group)
        for key, setting in _SETTINGS.items():
            lines = self._root.uv.get(setting, ())
            requirements = [Requirement(line) for line in lines if isinstance(line, str)]
            asked = list(_asked(requirements, self._sources(self._root)))
            for name in self._differences(asked, self._manifest.get(key, ())):
                yield f"{self._root.file} has changed its {setting} on {name}"

    def _of_project(self, project: Pyproject, package: Table) -> Iterator[str]:
        version = project.document["project"].get("version")
        if project.name != package["name"]:
            yield f"it lacks {project.name}"
        if version and Version(version) != Version(package.get("version", version)):
            yield f"it has {project.name} {package['version']}, not {version}"
        if project.is_dynamic:  # only a build could tell
            return
        locked = package.get("metadata", {}).get("requires-dist", ())
        sources = self._sources(project)
        for extra in ("", *project.extras):
            optional = project.extras.get(extra, ())
            asked = [
                *_asked(project.dependencies, sources),
                *_asked(optional, sources, extra=extra),
            ]
            names = self._differences(asked, locked, extra)
            # Where an extra names the project's other extras, uv may have written those out.
            if names and project.name not in names:
                yield f"{project.file} has changed what it asks of {names[0]}"

    def _of_group(self, project: Pyproject, group: str) -> Iterator[str]:
        if package := self._packages.get(project.folder):
            locked = package.get("metadata", {}).get("requires-dev", {})
        else:
            locked = self._manifest.get("dependency-groups", {})
        requirements = project.group(group)
        if group == "dev":
            requirements += map(Requirement, project.uv.get("dev-dependencies", ()))
        asked = list(_asked(requirements, self._sources(project), group=group))
        for name in self._differences(asked, by_canonical_name(locked).get(group, ())):
            if name != project.name:
                yield f"{project.file} has changed what its group {group} asks of {name}"

    def _sources(self, project: Pyproject) -> Table:
        """Its [tool.uv.sources], over those at the root of its workspace."""
        root = self._root
        if project.name not in self._manifest.get("members", [root.name]):
            root = Pyproject.read(workspaces.root_of(project))
        inherited, own = (by_canonical_name(p.uv.get("sources", {})) for p in (root, project))
        return inherited | own

    def _differences(
        self, asked: Sequence[_Asked], locked: Sequence[Table], extra: str = ""
    ) -> list[str]:
        """The packages that a project and the lock ask for differently, on any host."""
        recorded = [(_marker(entry), _locked_demand(entry)) for entry in locked if "name" in entry]
        hosts = [{**host, "extra": extra} for host in self._hosts]
        names = set[str]()
        for host in hosts:
            now = {item.demand(host) for item in asked if _holds(item.requirement.marker, host)}
            then = {demand for marker, demand in recorded if _holds(marker, host)}
            names |= {demand.name for demand in self._plain(now) ^ self._plain(then)}
        return sorted(names)

    def _plain(self, demands: Iterable[_Demand]) -> set[_Demand]:
        """A member of the workspace comes from its folder, whether or not the lock says so."""
        members = self._manifest.get("members", ())
        return {replace(d, limit=None) if d.name in members else d for d in demands}


def _hosts(pythons: SpecifierSet) -> Iterator[Host]:
    """Those with a Python that the lock is for. To uv, markers that differ on no such are equal."""
    for host in ANY_HOST:
        patches = (f"{host['python_version']}.{patch}" for patch in range(30))
        if version := next(pythons.filter(patches), None):
            yield {**host, "python_full_version": version}


def _asked(
    requirements: Iterable[Requirement], sources: Table, *, extra: str = "", group: str = ""
) -> Iterator[_Asked]:
    """A source that names an extra or a group is for the requirements in that alone."""
    for requirement in requirements:
        entries = sources.get(canonicalize_name(requirement.name), [])
        entries = entries if isinstance(entries, list) else [entries]
        for key, name in (("extra", extra), ("group", group)):
            entries = [e for e in entries if canonicalize_name(e.get(key, name)) == name]
        yield _Asked(requirement, entries)


def _marker(entry: Table) -> Marker | None:
    return Marker(entry["marker"]) if "marker" in entry else None


def _holds(marker: Marker | None, host: Host) -> bool:
    return marker is None or marker.evaluate(host)


def _locked_demand(entry: Table) -> _Demand:
    demand = _demand(entry["name"], entry.get("extras", ()))
    if "git" in entry:
        query = dict(parse_qsl(urlsplit(entry["git"]).query))
        return replace(demand, limit=_repository(entry["git"], query))
    if entry.keys() & _PLACES:
        return demand
    return replace(demand, limit=SpecifierSet(entry.get("specifier", "")))


def _demand(name: str, extras: Iterable[str]) -> _Demand:
    return _Demand(canonicalize_name(name), frozenset(map(canonicalize_name, extras)), None)


def _repository(url: str, options: Table) -> tuple[str, str | None]:
    """Its path on its server, and the ref that is asked for."""
    path = re.sub(r"(\.git)?/?$", "", unquote(urlsplit(url).path)).lower()
    return path, next((options[key] for key in _REFS if options.get(key)), None)
