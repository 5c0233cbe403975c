"""Keep of a draft's proposals those that `rayfleet check` accepts, and list the others.

The judge is `declare`, which is what `check` runs, so the converter knows none of its rules.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rayfleet._declare.fleet import declare
from rayfleet._declare.node import HostVariables
from rayfleet._declare.spec import HEAD_GROUP
from rayfleet._declare.typos import is_ours
from rayfleet._findings import Finding, refuse_errors
from rayfleet._host.frozen import frozen
from rayfleet._init.draft import ALL, Draft, NotCarriedError, Proposal, Variables

_HOSTS_HINT = "list each machine once in provider, by a host name or an IPv4 address"


@frozen
class Inventory:
    groups: Mapping[str, Collection[str]]
    variables: Mapping[str, Variables]
    """Those of `all`, of each group and of each host."""


def keep_valid(draft: Draft) -> Inventory:
    """Raises `RefusalError` if the hosts themselves are refused, since none may be left out."""
    errors = _errors(_assemble(draft, ()))
    refuse_errors(replace(error, hint=_HOSTS_HINT) if error.host else error for error in errors)
    # What is said of the workers is judged even if there is none yet.
    staffed = {group: hosts or {group: {}} for group, hosts in draft.groups.items()}
    trial = _Trial(Draft(staffed))
    waiting = draft.proposals
    # One that is kept can make room for an earlier one, as a range of ports does by moving.
    while len(refused := trial.admit(waiting)) < len(waiting):
        waiting = [proposal for proposal, _ in refused]
    for proposal, why in refused:
        draft.leave(proposal.origin, why)
    return _assemble(draft, trial.kept)


@dataclass
class _Trial:
    draft: Draft
    kept: list[Proposal] = field(default_factory=list)

    def admit(self, proposals: Sequence[Proposal]) -> list[tuple[Proposal, str]]:
        """Keep them all if they pass together, or else try each half. Returns those refused."""
        if not proposals or not (why := self._objection(proposals)):
            self.kept += proposals
            return []
        if len(proposals) == 1:
            return [(proposals[0], why)]
        half = len(proposals) // 2
        return self.admit(proposals[:half]) + self.admit(proposals[half:])

    def _objection(self, proposals: Sequence[Proposal]) -> str | None:
        try:
            inventory = _assemble(self.draft, [*self.kept, *proposals])
        except NotCarriedError as disagreement:
            return str(disagreement)
        scopes = {HEAD_GROUP, *(proposal.scope for proposal in proposals)}
        concerned = {
            host
            for group, hosts in inventory.groups.items()
            for host in hosts
            if not scopes.isdisjoint((ALL, group, host))
        }
        return next((f"{e.message}. {e.hint}" for e in _errors(inventory, concerned)), None)


def _errors(inventory: Inventory, only: Collection[str] | None = None) -> list[Finding]:
    group_of = {host: group for group, hosts in inventory.groups.items() for host in hosts}

    def variables_of(host: str) -> HostVariables:
        shared, grouped, own = (inventory.variables[s] for s in (ALL, group_of[host], host))
        variables = shared | grouped | own
        return HostVariables(
            host,
            {name: value for name, value in variables.items() if is_ours(name)},
            ssh_address=variables.get("ansible_host", host),
            base=Path(os.devnull),  # A new inventory has no files for its values to name.
        )

    groups = {group: list(hosts) for group, hosts in inventory.groups.items()}
    return [finding for finding in declare(groups, variables_of, only).findings if finding.is_error]


def _assemble(draft: Draft, proposals: Iterable[Proposal]) -> Inventory:
    variables: defaultdict[str, Variables] = defaultdict(dict)
    for hosts in draft.groups.values():
        variables |= {host: dict(addresses) for host, addresses in hosts.items()}
    for proposal in proposals:
        _merge(variables[proposal.scope], proposal.variable, proposal.value)
    for group, hosts in draft.groups.items():
        _inherit(variables[ALL], variables[group])
        for host in hosts:
            _inherit(variables[ALL] | variables[group], variables[host])
    return Inventory(draft.groups, variables)


def _merge(target: Variables, key: str, value: object) -> None:
    if isinstance(value, dict):
        for name, item in value.items():
            _merge(target.setdefault(key, {}), name, item)
    elif isinstance(value, list):
        target[key] = list(dict.fromkeys([*target.get(key, []), *value]))
    elif (kept := target.setdefault(key, value)) != value:
        raise NotCarriedError(f"{key} is {value} here but {kept} elsewhere, and {kept} was kept")


def _inherit(wider: Variables, narrower: Variables) -> None:
    """Repeat the wider scope's entries in each map, since Ansible replaces maps whole."""
    for variable, value in narrower.items():
        if isinstance(value, dict):
            narrower[variable] = wider.get(variable, {}) | value
