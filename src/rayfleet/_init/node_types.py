"""Carry over resources and labels from the sections that describe kinds of node.

`ray up` rejects these sections for a local provider, but they are where people expect to say
what each machine has. A kind goes only to hosts that the file itself ties it to.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rayfleet._declare.spec import HEAD_GROUP, WORKER_GROUP
from rayfleet._host.frozen import frozen
from rayfleet._init.draft import Draft, is_blank
from rayfleet._init.source import Config
from rayfleet._init.values import propose_labels, propose_resources

NODE_TYPE_KEYS = ("head_node", "worker_nodes", "available_node_types", "head_node_type")
_CARRIERS = {"resources": propose_resources, "labels": propose_labels}


@frozen
class _Kind:
    path: str
    name: str
    settings: Any
    group: str | None
    """None when the file does not say that this kind stands for the head or for the workers."""


def carry_node_types(draft: Draft, config: Config) -> None:
    kinds = list(_kinds(draft, config))
    alike = Counter((kind.group, _section(kind)) for kind in kinds)
    for kind in kinds:
        if named := _named_hosts(draft, [kind.name, kind.settings]):
            for name in named:
                _carry(draft, kind.path, kind.settings, name)
        elif kind.group is not None and alike[kind.group, _section(kind)] == 1:
            _carry(draft, kind.path, kind.settings, kind.group)
        elif not is_blank(kind.settings):
            draft.leave(
                kind.path,
                "the file does not say which hosts are of this type; "
                "set ray_resources on them in hosts.yml",
            )


def _kinds(draft: Draft, config: Config) -> Iterator[_Kind]:
    yield _Kind("head_node", "", config.get("head_node"), HEAD_GROUP)

    workers = config.get("worker_nodes")
    if isinstance(workers, list):
        workers = {str(position): settings for position, settings in enumerate(workers)}
    if isinstance(workers, dict) and all(_is_kind(settings) for settings in workers.values()):
        for name, settings in workers.items():
            yield _Kind(f"worker_nodes.{name}", name, settings, None)
    else:
        yield _Kind("worker_nodes", "", workers, WORKER_GROUP)

    types = config.get("available_node_types") or {}
    if not isinstance(types, dict):
        draft.leave("available_node_types", "it is not a map of names to node types")
        return
    head_type = config.get("head_node_type")
    for name, settings in types.items():
        group = _group_of(str(name), head_type)
        yield _Kind(f"available_node_types.{name}", name, settings, group)


def _is_kind(settings: object) -> bool:
    return isinstance(settings, dict) and not settings.keys().isdisjoint(_CARRIERS)


def _group_of(name: str, head_type: object) -> str | None:
    if head_type:
        return HEAD_GROUP if name == head_type else WORKER_GROUP
    if "head" in name.lower():
        return HEAD_GROUP
    return WORKER_GROUP if "worker" in name.lower() else None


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


def _carry(draft: Draft, path: str, settings: Any, scope: str) -> None:
    if not isinstance(settings, dict):
        if settings:
            draft.leave(path, "it is not a map with resources in it")
        return
    used = [*_CARRIERS, *(key for key, value in settings.items() if _only_hosts(draft, value))]
    for key, propose in _CARRIERS.items():
        if given := settings.get(key):
            with draft.part(scope, f"{path}.{key}") as part:
                propose(part, given)
    if _is_kind(settings.get("node_config")):
        _carry(draft, f"{path}.node_config", settings["node_config"], scope)
        used.append("node_config")
    draft.leave_rest(f"{path}.", settings, used)


def _only_hosts(draft: Draft, value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return all(_only_hosts(draft, item) for item in value)
    return isinstance(value, str) and value in draft.names
