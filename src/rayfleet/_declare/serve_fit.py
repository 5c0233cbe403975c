"""Whether the hosts, as declared, can ever hold one replica of a Serve deployment."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any

from rayfleet._declare import labels
from rayfleet._declare.resources import BUILT_IN
from rayfleet._declare.serve_schema import amounts_in, needs_of
from rayfleet._declare.spec import NodeSpec
from rayfleet._findings import Code, Finding, nearest
from rayfleet._host.frozen import frozen
from rayfleet._report import format_quantity

# What a node may offer although the inventory does not declare it.
_FOUND_BY_RAY = re.compile(
    r"CPU|GPU|memory|object_store_memory|node:.+|accelerator_type:.+"
    r"|TPU(-.+-head)?|neuron_cores|HPU|NPU|TTNPU|MLU|MBLT|RBLN|FURIOSA"
)
_ROUNDING = 1e-4  # Ray counts in these steps


@frozen
class _Demand:
    """What must be on one host."""

    amounts: Mapping[str, float]
    selectors: Sequence[Mapping[str, str]] = field(default_factory=list)

    def __str__(self) -> str:
        amounts = [f"{name}: {format_quantity(name, n)}" for name, n in self.amounts.items()]
        wanted = [f"the label {k}={v}" for selector in self.selectors for k, v in selector.items()]
        return ", ".join(dict.fromkeys([*amounts, *wanted]))


class _Host:
    def __init__(self, node: NodeSpec) -> None:
        self.declared = node.declared({})
        self._is_complete = node.complete

    def most(self, resource: str) -> float:
        """How much it may offer. What is not known offline has no limit."""
        is_unknown = not self._is_complete or _FOUND_BY_RAY.fullmatch(resource)
        total = self.declared.resources.get(resource, None if is_unknown else 0)
        return math.inf if total is None else total + _ROUNDING / 2

    def may_hold(self, demand: _Demand) -> bool:
        return all(self.most(name) >= amount for name, amount in demand.amounts.items()) and all(
            self._may_match(*item) for selector in demand.selectors for item in selector.items()
        )

    def _may_match(self, key: str, demand: str) -> bool:
        if key not in self.declared.labels:
            if not self._is_complete or key.startswith(("ray.io/", "rayfleet/")):
                return True
        elif self.declared.labels[key] is None:
            return True
        values, is_negated = labels.parse_demand(key, demand)
        return (self.declared.labels.get(key) in values) != is_negated


class Capacity:
    """All hosts of a cluster."""

    def __init__(self, nodes: Collection[NodeSpec]) -> None:
        self._hosts = [_Host(node) for node in nodes]

    def check(self, what: str, deployment: Mapping[str, Any]) -> Iterator[Finding]:
        demands = _demands(deployment)
        if unmet := [d for d in demands if not any(host.may_hold(d) for host in self._hosts)]:
            yield self._finding(f"{what} asks for {unmet[0]}, which no host offers", unmet[0])
        elif len(demands) > 1:
            is_spread = deployment.get("placement_group_strategy") == "STRICT_SPREAD"
            yield from self._check_together(what, demands, is_spread=is_spread)

    def _check_together(
        self, what: str, bundles: Sequence[_Demand], *, is_spread: bool
    ) -> Iterator[Finding]:
        total = _sum(bundles)
        for name, amount in total.amounts.items():
            if sum(host.most(name) for host in self._hosts) < amount:
                asked = _Demand({name: amount})
                message = f"{what} asks for {asked} in all its bundles, more than the hosts have"
                yield self._finding(message, asked)
                return
        if not is_spread:
            return
        for bundle in bundles:
            able = sum(host.may_hold(bundle) for host in self._hosts)
            if able < bundles.count(bundle) or len(self._hosts) < len(bundles):
                message = f"{what} asks for a host for each bundle, and too few offer {bundle}"
                yield Finding(Code.DOES_NOT_FIT, None, message, "Use SPREAD, or add hosts.")
                return

    def _finding(self, message: str, demand: _Demand) -> Finding:
        known = {name for host in self._hosts for name in host.declared.resources}.union(BUILT_IN)
        unknown = (n for n in demand.amounts if n not in known and not _FOUND_BY_RAY.fullmatch(n))
        if guess := next(filter(None, (nearest(name, known) for name in unknown)), None):
            hint = f"Did you mean {guess}?"
        elif any(demand.selectors):
            hint = "Ask for less, or declare it in ray_resources and ray_labels."
        else:
            hint = "Ask for less, or declare it in ray_resources."
        return Finding(Code.DOES_NOT_FIT, None, message, hint)


def _demands(deployment: Mapping[str, Any]) -> list[_Demand]:
    """One for the replica's actor, or one for each bundle that may have a host of its own."""
    if not (bundles := deployment.get("placement_group_bundles")):
        options = deployment.get("ray_actor_options", {})
        selector = {} if options.get("fallback_strategy") else options.get("label_selector")
        return [_Demand(needs_of(deployment), [selector or {}])]
    selectors = deployment.get("placement_group_bundle_label_selector", [{}])
    demands = [
        _Demand(amounts_in(bundle), [selectors[index % len(selectors)]])
        for index, bundle in enumerate(bundles)
    ]
    is_packed = deployment.get("placement_group_strategy") == "STRICT_PACK"
    return [_sum(demands)] if is_packed else demands


def _sum(demands: Sequence[_Demand]) -> _Demand:
    amounts: Counter[str] = Counter()
    for demand in demands:
        amounts.update(demand.amounts)
    return _Demand(amounts, [selector for demand in demands for selector in demand.selectors])
