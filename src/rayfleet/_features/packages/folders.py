"""The folder on a host for each environment, and the one that Ray's own daemons run from.

An edit makes a new folder beside the old. The daemons stay in theirs, so no node restarts, unless
the edit concerns them.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Self

from rayfleet import _digest
from rayfleet._change.context import Context
from rayfleet._features.packages.differences import project
from rayfleet._host.frozen import frozen
from rayfleet._host.packages.environments import Environment, Installed
from rayfleet._host.wire import layout
from rayfleet._host.wire.editions import DEFAULT, Editions
from rayfleet._observe.host import Host
from rayfleet._observe.placement import Placement
from rayfleet._packages.lock import Lock, Need, Versions, base_requirements

# Ray looks for these as it starts, to decide whether it has a dashboard and metrics.
_READ_AT_START = {"aiohttp-cors", "opencensus"}


@frozen
class Folder:
    """Where a host is to have one set of packages."""

    need: Need
    lock: Lock
    name: str
    contents: str
    """A name for all that it is made of."""
    found: Environment | None
    """What is under that name now, if it can be kept."""

    @classmethod
    def of(cls, placed: Placement, need: Need, lock: Lock) -> Self:
        host, envs = placed.host, placed.host.facts(Installed).envs
        contents = placed.contents_name(lock.sets[need], lock.builds(need))
        for name in (host.running_env, host.current_env, *envs):
            if name and name in envs and envs[name].contents == contents:
                return cls(need, lock, name, contents, envs[name])
        # One that was added to still has the name of what it was at first.
        names = (f"{contents}-{number}" if number else contents for number in count())
        free = (name for name in names if name not in envs or not envs[name].packages)
        return cls(need, lock, next(n for n in free if n != host.running_env), contents, None)

    @property
    def versions(self) -> Versions:
        return self.lock.sets[self.need]

    @property
    def id(self) -> str:
        return self.lock.set_id(self.need)

    @property
    def path(self) -> str:
        return f"{layout.ENVS}/{self.name}"


@frozen
class HostFolders:
    by_environment: Mapping[str, Folder]
    of_daemons: str
    """The name of the folder that the node is to run from."""

    @classmethod
    def of(cls, placed: Placement, context: Context) -> Self:
        lock, running = context.supply.lock, daemons_folder(placed.host)
        folders = {need.environment: Folder.of(placed, need, lock) for need in placed.needs}
        default = folders[DEFAULT]
        if not running or running == default.name:
            return cls(folders, default.name)
        if context.request.verb == "converge" and _suffices(running, placed):
            return cls(folders, running)
        if not default.found and _only_lacks_some(running, default, placed):
            found = placed.host.facts(Installed).envs[running]
            return cls(folders | {DEFAULT: replace(default, name=running, found=found)}, running)
        return cls(folders, default.name)


def of_all_hosts(context: Context) -> dict[str, HostFolders]:
    return {name: HostFolders.of(placed, context) for name, placed in context.placements.items()}


def env_path(placed: Placement, context: Context) -> str:
    """Where the environment is that a host's daemons are to run from."""
    return f"{layout.ENVS}/{context.once(of_all_hosts)[placed.name].of_daemons}"


def default_path(placed: Placement, context: Context) -> str:
    """Where the environment is that new work on a host is to get."""
    return context.once(of_all_hosts)[placed.name].by_environment[DEFAULT].path


def gets_other_packages(placed: Placement, context: Context) -> bool:
    """Whether this run changes what the host's default environment has."""
    folder = context.once(of_all_hosts)[placed.name].by_environment[DEFAULT]
    is_whole = folder.found is not None and folder.found.contents == folder.contents
    return not (is_whole and folder.name == placed.host.current_env)


def daemons_folder(host: Host) -> str | None:
    """The folder that the node, or else the head service, runs from now."""
    return host.running_env or host.env_of(layout.HEAD_SERVICE)


def known_on(host: Host) -> Editions | None:
    return Editions.read(host.text(layout.EDITIONS))


def base_of(placed: Placement) -> str:
    """A name for the part of an environment that Ray's own daemons need."""
    python = placed.python
    return _digest.short(python.path, python.version, base_requirements(placed.settings))


def follows_editions(host: Host) -> bool:
    """Whether its running daemons start work on editions. Those of release 0.2 do not."""
    commands = (host.unit(unit).command for unit in (layout.SERVICE, layout.HEAD_SERVICE))
    return all(layout.CODE in command for command in commands if command)


def _suffices(running: str, placed: Placement) -> bool:
    """Whether the daemons can stay where they are, while work runs on other packages."""
    host, known = placed.host, known_on(placed.host) or Editions()
    found = host.facts(Installed).envs.get(running)
    is_whole = bool(found and found.packages)
    return is_whole and follows_editions(host) and known.bases.get(running) == base_of(placed)


def _only_lacks_some(running: str, wanted: Folder, placed: Placement) -> bool:
    """Whether adding to the daemons' folder would make it the wanted one, as for Serve's extra."""
    if not (env := placed.host.facts(Installed).envs.get(running)) or not env.packages:
        return False
    has = set(map(project, env.wheels))
    kept = {name: version for name, version in wanted.versions.items() if name in has}
    is_part = placed.contents_name(kept, wanted.lock.builds(wanted.need)) == env.contents
    return is_part and _READ_AT_START.isdisjoint(wanted.versions.keys() - has)
