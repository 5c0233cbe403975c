"""Editions, by which a job stays on the packages that it began with.

An edition is one state of an environment across the cluster, such as `default@0a1b2c3d.4e5f6a7b`.
After the environment's name come the ids of its package sets, one for each kind of host. Work
carries its edition in its runtime_env, and each host runs it on the set that it holds.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field

from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.records import Stored

DEFAULT = "default"
KEY = "rayfleet_env"
"""In a runtime_env. It holds an edition, or a name that stands for the current one."""
VARIABLE = "RAYFLEET_ENV"
"""In a process's environment. It holds the same, for what that process runs on."""


def edition(name: str, ids: Iterable[str]) -> str:
    return f"{name}@{'.'.join(sorted(ids))}"


def name_of(edition: str) -> str:
    return edition.partition("@")[0]


def ids_of(edition: str) -> set[str]:
    return set(edition.partition("@")[2].split(".")) - {""}


def link(name: str) -> str:
    """The link to the folder that new drivers of an environment start from."""
    return layout.CURRENT if name == DEFAULT else f"{layout.NAMED}/{name}"


@frozen
class Editions(Stored):
    """editions.json: the cluster's editions as a host knows them, and the sets that it holds."""

    published: Sequence[str] = ()
    """The newest first. The first of each name is the one that new work gets."""
    serial: int = 0
    """It is greater where the current editions are newer."""
    folders: Mapping[str, str] = field(default_factory=dict)
    """The folder in `layout.ENVS` of each set, by id."""
    own: Mapping[str, str] = field(default_factory=dict)
    """The id of this host's set in each recent edition, of which it may hold others too."""
    bases: Mapping[str, str] = field(default_factory=dict)
    """For each folder, a name for the part of it that Ray's own daemons need."""

    @property
    def current(self) -> dict[str, str]:
        """By name."""
        return {name_of(one): one for one in reversed(self.published)}

    def folder_for(self, edition: str) -> str | None:
        ids = {self.own[edition]} if edition in self.own else ids_of(edition)
        return next((folder for id_, folder in self.folders.items() if id_ in ids), None)

    def path_for(self, edition: str) -> str | None:
        return f"{layout.ENVS}/{folder}" if (folder := self.folder_for(edition)) else None
