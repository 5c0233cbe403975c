"""The live cluster, as the head reports it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from rayfleet import _layout as layout

# Resources that only name a node, and those that placement groups add.
_BOOKKEEPING = re.compile(r"node:.*|bundle|.*_group_.*")


def offered(resources: Mapping[str, float]) -> dict[str, float]:
    return {
        name: int(quantity) if quantity == int(quantity) else quantity
        for name, quantity in sorted(resources.items())
        if not _BOOKKEEPING.fullmatch(name)
    }


@dataclass(frozen=True)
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
    def from_ray(cls, node: Mapping[str, Any], totals: Mapping[str, Any]) -> Self:
        """From one entry of `ray.nodes()`, and the scheduler's totals by node id."""
        return cls(
            id=node["NodeID"],
            name=node["NodeName"],
            address=node["NodeManagerAddress"],
            alive=node["Alive"],
            resources=totals.get(node["NodeID"]) or node.get("Resources") or {},
            labels=node.get("Labels") or {},
        )


@dataclass(frozen=True)
class Waiting:
    kind: str
    name: str
    count: int
    bundles: Sequence[tuple[Mapping[str, float], Mapping[str, str]]]
    """Resources and a label selector: one pair, or one per bundle of a placement group."""
    strategy: str | None = None


@dataclass(frozen=True)
class Job:
    name: str
    address: str | None
    """That of its driver's node. None while it is pending."""
    on_head_node: bool = False
    """It is watched over from the leader's second node, and ends with that too."""


@dataclass(frozen=True)
class Actor:
    name: str
    class_name: str
    node: str
    owner: str | None = None
    """The node of the process that it ends with. None if it is detached."""
    restarts: bool = False
    resources: Mapping[str, float] = field(default_factory=dict)
    module: str = ""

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


@dataclass(frozen=True)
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
    checks: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    damaged: Sequence[str] = ()
    low_on_room: Mapping[str, int] = field(default_factory=dict)
    certificate: str | None = None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Supervisors of several releases may run side by side."""
        return cls(**{f.name: data[f.name] for f in fields(cls) if f.name in data})


@dataclass(frozen=True)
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
    apps: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    certificates: Mapping[str, str] = field(default_factory=dict)
    app_versions: Mapping[str, str] = field(default_factory=dict)
    """Those that are installed on the head that was asked."""
    app_notes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    copies_in_use: Mapping[str, bool] = field(default_factory=dict)
    """For each, whether what uses it would outlive its app. Listed along with the actors."""
    head_nodes: Sequence[Node] = ()
    """With several heads, those that hold the GCS. They count neither as nodes nor in totals."""
    beacons: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """What each of several heads says of itself, if it is heard."""
    leader: str | None = None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        nodes = [Node(**node) for node in data["nodes"]]
        head_nodes = [node for node in nodes if node.name == layout.HEAD_NODE]
        totals = {
            name: total - sum(node.resources.get(name, 0) for node in head_nodes if node.alive)
            for name, total in data["totals"].items()
        }
        typed: dict[str, Any] = {
            "nodes": [node for node in nodes if node.name != layout.HEAD_NODE],
            "head_nodes": head_nodes,
            "totals": {name: total for name, total in totals.items() if total},
            "waiting": [Waiting(**work) for work in data["waiting"]],
            "jobs": [Job(**job) for job in data.get("jobs", ())],
            "actors": [Actor(**actor) for actor in data.get("actors", ())],
            "notes": {name: Note.from_dict(note) for name, note in data["notes"].items()},
        }
        return cls(**{**data, **typed})
