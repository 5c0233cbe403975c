"""The live cluster, as the head reports it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field, fields, replace
from textwrap import shorten
from typing import Any

from rayfleet._host.frozen import frozen
from rayfleet._host.wire.apps import AppsSeen
from rayfleet._host.wire.files import Held, Probed
from rayfleet._host.wire.gateway import GatewaysSeen
from rayfleet._host.wire.heads import HeadsSeen

# Resources that only name a node or what its host has, and those that placement groups add.
_BOOKKEEPING = re.compile(r"node:.*|rayfleet/(files|env)/.*|bundle|.*_group_.*")


def offered(resources: Mapping[str, float]) -> dict[str, float]:
    return {
        name: int(quantity) if quantity == int(quantity) else quantity
        for name, quantity in sorted(resources.items())
        if not _BOOKKEEPING.fullmatch(name)
    }


@frozen
class Node:
    id: str
    name: str
    address: str
    alive: bool
    resources: Mapping[str, float]
    labels: Mapping[str, str]
    available: Mapping[str, float] | None = None
    draining: bool = False
    death: str = ""
    idle: bool = False
    """It runs no task or actor, and holds no object."""
    age: float = 0

    def free(self, name: str) -> float:
        return (self.resources if self.available is None else self.available).get(name, 0)

    @classmethod
    def from_ray(cls, node: Mapping[str, Any], totals: Mapping[str, Any]) -> Node:
        """From one entry of `ray.nodes()`, and the scheduler's totals by node id."""
        return cls(
            id=node["NodeID"],
            name=node["NodeName"],
            address=node["NodeManagerAddress"],
            alive=node["Alive"],
            resources=totals.get(node["NodeID"]) or node.get("Resources") or {},
            labels=node.get("Labels") or {},
        )


@frozen
class Waiting:
    kind: str
    name: str
    count: int
    bundles: Sequence[tuple[Mapping[str, float], Mapping[str, str]]]
    """Resources and a label selector: one pair, or one per bundle of a placement group."""
    strategy: str | None = None


@frozen
class Job:
    name: str
    address: str | None
    """That of its driver's node. None while it is pending."""
    on_head_node: bool = False
    """It is watched over from the leader's second node, and ends with that too."""
    command: str = ""

    def __str__(self) -> str:
        return (
            f"{self.name} ({shorten(self.command, 60, placeholder='...')})"
            if self.command
            else self.name
        )


@frozen
class Actor:
    name: str
    class_name: str
    node: str
    owner: str | None = None
    """The node of the process that it ends with. None if it is detached."""
    restarts: bool = False
    resources: Mapping[str, float] = field(default_factory=dict)
    module: str = ""
    app: str | None = None
    """The app whose command has started it, if one has."""

    def __str__(self) -> str:
        return f"{self.name} of class {self.class_name}" if self.name else self.class_name

    @property
    def replica_of(self) -> str | None:
        match = re.fullmatch(r"SERVE_REPLICA::(.+)#\w+", self.name)
        return match[1].replace("#", "/") if match else None

    @property
    def is_rays_own(self) -> bool:
        """Such as Serve's controller, or Ray Data's statistics, which come back when needed."""
        return self.owner is None and bool(re.match(r"ray\.(serve|data|train|tune)\.", self.module))


@frozen
class Verdict:
    """How one of a host's `ray_checks` stands."""

    ok: bool
    output: str
    guards: Sequence[str]


@frozen
class LostState:
    """When and why a head set aside the cluster's state."""

    time: float
    cause: str
    folder: str
    """Where that state is now."""


@frozen
class Note:
    """What a host's supervisor has last left with the head."""

    node_id: str | None
    """None while a check keeps the node out."""
    revision: str | None
    time: float = 0
    given: Sequence[str] | None = None
    """The resources that the node was told to offer. Ray has found any others by itself."""
    firewall_is_open: bool = False
    shrinking: Mapping[str, int] = field(default_factory=dict)
    checks: Mapping[str, Verdict] = field(default_factory=dict)
    damaged: Sequence[str] = ()
    low_on_room: Mapping[str, int] = field(default_factory=dict)
    closed_folders: Sequence[str] = ()
    """Those in the session that a login has made, and that tasks cannot write in."""
    replaced_libraries: Sequence[str] = ()
    certificate: str | None = None
    storage: str | None = None
    """The `ray_head_storage` that the node was started with."""
    lost_state: LostState | None = None
    editions: str | None = None
    """The text of its editions.json."""
    files: Mapping[str, Held] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Note:
        """Supervisors of several releases may run side by side."""
        known = {each.name: data[each.name] for each in fields(cls) if each.name in data}
        known["checks"] = {name: Verdict(**said) for name, said in data.get("checks", {}).items()}
        if lost := data.get("lost_state"):
            known["lost_state"] = LostState(**lost)
        known["files"] = {name: Held(**said) for name, said in data.get("files", {}).items()}
        return cls(**known)


@frozen
class Cluster:
    nodes: Sequence[Node]
    totals: Mapping[str, float]
    time: float | None = None
    cluster: str | None = None
    ray_version: str | None = None
    python_version: str | None = None
    waiting: Sequence[Waiting] = ()
    jobs: Sequence[Job] = ()
    actors: Sequence[Actor] = ()
    """Jobs and actors are listed only when they were asked for."""
    notes: Mapping[str, Note] = field(default_factory=dict)
    damaged: Sequence[str] = ()
    """Files of the head that cannot be read."""
    underway: bool = False
    probe_failures: Mapping[str, str] = field(default_factory=dict)
    files_probed: Mapping[str, Probed] = field(default_factory=dict)
    certificates: Mapping[str, str] = field(default_factory=dict)
    """Those that the head has issued, by host."""
    head_nodes: Sequence[Node] = ()
    """With several heads, those that hold the GCS. They count neither as nodes nor in totals."""
    editions_in_use: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """With the users' jobs and actors on each, in words. Listed along with the actors."""
    apps: AppsSeen = field(default_factory=AppsSeen)
    heads: HeadsSeen = field(default_factory=HeadsSeen)
    gateways: GatewaysSeen = field(default_factory=GatewaysSeen)

    def about(self, workers: Collection[str]) -> Cluster:
        """Without what concerns only other hosts, so that it is as small in a fleet of any size.

        If an actor depends on these workers, all is kept, since its fate depends on the others.
        """
        nodes = [node for node in self.nodes if node.name in workers]
        ids = {node.id for node in nodes}
        if not workers or any({actor.node, actor.owner} & ids for actor in self.actors):
            return self
        return replace(
            self,
            nodes=nodes,
            totals={},
            waiting=(),
            actors=(),
            notes={name: self.notes[name] for name in workers if name in self.notes},
            certificates={n: self.certificates[n] for n in workers if n in self.certificates},
        )


@frozen
class NoAnswer:
    """Why the cluster could not be read."""

    error: str
    no_gcs: bool = False
    """The GCS is known not to run, and is not merely silent."""
    journal: Sequence[str] = ()
    token_flaw: str | None = None
    leaderless: HeadsSeen | None = None
    """How the heads stand, if the cause is that none of several leads."""
