"""The live cluster, as the head reports it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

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

    def free(self, name: str) -> float:
        return (self.resources if self.available is None else self.available).get(name, 0)

    @classmethod
    def from_ray(cls, node: Mapping[str, Any]) -> Self:
        """From one entry of `ray.nodes()`."""
        return cls(
            id=node["NodeID"],
            name=node["NodeName"],
            address=node["NodeManagerAddress"],
            alive=node["Alive"],
            resources=node.get("Resources") or {},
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
class Cluster:
    nodes: Sequence[Node]
    totals: Mapping[str, float]
    time: float | None = None
    cluster: str | None = None
    ray_version: str | None = None
    python_version: str | None = None
    waiting: Sequence[Waiting] = ()
    jobs: Sequence[str] = ()
    probe_failures: Mapping[str, str] = field(default_factory=dict)
    apps: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    certificates: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "nodes": [Node(**node) for node in data["nodes"]],
            "waiting": [Waiting(**work) for work in data["waiting"]],
        }
        return cls(**{**data, **typed})
