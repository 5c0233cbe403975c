"""Carry over resources and labels from the sections that describe kinds of node.

`ray up` rejects these sections for a local provider, but they are where people expect to say
what each machine has. A kind goes only to hosts that the file itself ties it to.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rayfleet._init.draft import Draft, Group, Variables, is_blank
from rayfleet._init.source import Config
from rayfleet._init.values import put_labels, put_resources

NODE_TYPE_KEYS = ("head_node", "worker_nodes", "available_node_types", "head_node_type")
_CARRIERS = {"resources": put_resources, "labels": put_labels}


@dataclass(frozen=True)
class _Kind:
    path: str
    name: str
    settings: Any
    group: Group | None
    """None when the file does not say that this kind stands for the head or for the workers."""


def carry_node_types(draft: Draft, config: Config) -> None:
    kinds = list(_kinds(draft, config))
    hosts = draft.head.hosts | draft.workers.hosts
    for kind in kinds:
        rivals = [k for k in kinds if k.group is kind.group and _section(k) == _section(kind)]
        if named := _named_hosts(draft, [kind.name, kind.settings]):
            for name in named:
                _carry(draft, kind, hosts[name])
        elif kind.group is not None and len(rivals) == 1:
            _carry(draft, kind, kind.group.variables)
        elif not is_blank(kind.settings):
            draft.leave(
                kind.path,
                "the file does not say which hosts are of this type; "
                "set ray_resources on them in hosts.yml",
            )
    for group in (draft.head, draft.workers):
        for host in group.hosts.values():
            _inherit(group, host)


def _kinds(draft: Draft, config: Config) -> Iterator[_Kind]:
    yield _Kind("head_node", "", config.get("head_node"), draft.head)

    workers = config.get("worker_nodes")
    if isinstance(workers, list):
        workers = {str(position): settings for position, settings in enumerate(workers)}
    if isinstance(workers, dict) and all(_is_kind(settings) for settings in workers.values()):
        for name, settings in workers.items():
            yield _Kind(f"worker_nodes.{name}", name, settings, None)
    else:
        yield _Kind("worker_nodes", "", workers, draft.workers)

    types = config.get("available_node_types") or {}
    if not isinstance(types, dict):
        draft.leave("available_node_types", "it is not a map of names to node types")
        return
    head_type = config.get("head_node_type")
    for name, settings in types.items():
        group = _group_of(draft, str(name), head_type)
        yield _Kind(f"available_node_types.{name}", name, settings, group)


def _is_kind(settings: object) -> bool:
    return isinstance(settings, dict) and not settings.keys().isdisjoint(_CARRIERS)


def _group_of(draft: Draft, name: str, head_type: object) -> Group | None:
    if head_type:
        return draft.head if name == head_type else draft.workers
    if "head" in name.lower():
        return draft.head
    return draft.workers if "worker" in name.lower() else None


def _section(kind: _Kind) -> str:
    return kind.path.partition(".")[0]


def _named_hosts(draft: Draft, value: object) -> list[str]:
    """The hosts whose address appears in `value`, other than as a resource or a label."""
    match value:
        case str() if value in draft.names:
            return [draft.names[value]]
        case list():
            return [name for item in value for name in _named_hosts(draft, item)]
        case dict():
            return _named_hosts(draft, [value[key] for key in value if key not in _CARRIERS])
    return []


def _carry(draft: Draft, kind: _Kind, target: Variables) -> None:
    if not isinstance(kind.settings, dict):
        if kind.settings:
            draft.leave(kind.path, "it is not a map with resources in it")
        return
    for key, put in _CARRIERS.items():
        if given := kind.settings.get(key):
            put(draft, target, given, f"{kind.path}.{key}")
    addresses = [key for key, value in kind.settings.items() if _only_hosts(draft, value)]
    draft.leave_rest(f"{kind.path}.", kind.settings, used=[*_CARRIERS, *addresses])


def _only_hosts(draft: Draft, value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return all(_only_hosts(draft, item) for item in value)
    return isinstance(value, str) and value in draft.names


def _inherit(group: Group, host: Variables) -> None:
    """Repeat the group's entries in a host's own map, since Ansible replaces maps whole."""
    for variable in ("ray_resources", "ray_labels"):
        if variable in host:
            host[variable] = group.variables.get(variable, {}) | host[variable]
