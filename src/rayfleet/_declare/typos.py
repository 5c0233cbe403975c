"""Variables and groups that were meant to be ours. Other people's `ray_*` names pass."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from rayfleet._declare.catalog import LAYERED, VARIABLES
from rayfleet._declare.spec import HEAD_GROUP, WORKER_GROUP
from rayfleet._findings import Code, Finding, nearest, some_of

# What people who know `ray start` write, and where it goes here.
_ELSEWHERE = {
    r"(num_)?cpus?": "ray_resources: {CPU: ...}",
    r"num_gpus?": "ray_resources: {GPU: ...}",
    r"memory": "ray_resources: {memory: ...}",
    r"object_store(_memory|_size)?": "ray_resources: {object_store_memory: ...}",
    r"(custom|node|worker|head)_resources": "ray_resources",
    r"node_labels": "ray_labels",
    r"(head_|gcs_|dashboard_|client_)?port": "ray_ports",
    r"ip|node_ip_address|node_address": "ray_node_ip",
    r"environment|env_vars": "ray_env",
    r"packages|pip|(pip_)?requirements": "ray_pip_packages",
    r"python_(version|path|interpreter)": "ray_python",
    r"token": "ray_auth_token",
}
_PLAYBOOK_ARGUMENTS = (
    "ray_confirm",
    "ray_remove",
    "ray_logs_dir",
    "ray_monitoring_dir",
    "ray_reboot_if_required",
    "ray_reboot_seconds",
)
_GROUPS = {"head": HEAD_GROUP, "master": HEAD_GROUP, "worker": WORKER_GROUP}
_CLOSE = 0.8


def _stem(name: str) -> str:
    return re.sub(r"^ray[_-]?", "", name.lower()).replace("-", "_")


def _nearest(stem: str, known: Collection[str]) -> str | None:
    """Swapped letters count too, though they make a short name look far off."""
    swapped = (name for name in known if sorted(name) == sorted(stem))
    return nearest(stem, known, _CLOSE) or next(swapped, None)


def is_ours(name: str) -> bool:
    return name in VARIABLES or name.partition("__")[0] in LAYERED


@cache
def _meant(name: str) -> str | None:
    stem = _stem(name).partition("__")[0]
    for pattern, meant in _ELSEWHERE.items():
        if re.fullmatch(pattern, stem):
            return meant
    return _misspelled(stem, (known for known, variable in VARIABLES.items() if variable.reserved))


@cache
def _perhaps_meant(name: str) -> str | None:
    return _misspelled(_stem(name).partition("__")[0], VARIABLES)


def _misspelled(stem: str, variables: Iterable[str]) -> str | None:
    guess = _nearest(stem, sorted(map(_stem, variables)))
    return f"ray_{guess}" if guess else None


def mistyped_variables(host: str, names: Collection[str]) -> Iterator[Finding]:
    for name in sorted(names):
        if is_ours(name) or name in _PLAYBOOK_ARGUMENTS:
            continue
        message = f"{name} is not a variable of rayfleet, so it has no effect"
        if base := next((known for known in LAYERED if name.startswith(f"{known}_")), None):
            # It may as well be the user's own helper, so this is no more than a warning.
            hint = f"If it is meant as a layer, name it {base}__{name[len(base) + 1 :]}."
            yield Finding(Code.VARIABLE_UNKNOWN, host, message, hint, "warning", subject=name)
        elif meant := _meant(name):
            hint = f"Did you mean {meant}? If the variable is your own, rename it."
            yield Finding(Code.VARIABLE_UNKNOWN, host, message, hint, subject=name)
        elif meant := _perhaps_meant(name):
            hint = f"Did you mean {meant}? If the variable is your own, rename it."
            yield Finding(Code.VARIABLE_UNKNOWN, host, message, hint, "warning", subject=name)


def _group_meant(name: str) -> str | None:
    guess = _nearest(_stem(name), _GROUPS) if name.lower().startswith("ray") else None
    return _GROUPS[guess] if guess else None


def mistyped_group_vars(inventories: Iterable[Path], groups: Collection[str]) -> Iterator[Finding]:
    """Ansible silently skips the variables of a group that does not exist."""
    for path in sorted(path for folder in inventories for path in folder.glob("group_vars/*")):
        name = re.sub(r"\.(ya?ml|json)$", "", path.name)
        meant = None if name in groups or re.search(r"[.~]", name) else _group_meant(name)
        if meant and meant != name:
            message = f"{path} is never read, since there is no group {name}"
            yield Finding(Code.GROUP_UNKNOWN, None, message, f"Rename it to {meant}.", subject=name)


def mistyped_groups(groups: Mapping[str, Collection[str]]) -> Iterator[Finding]:
    members = {*groups.get(HEAD_GROUP, ()), *groups.get(WORKER_GROUP, ())}
    for name, hosts in groups.items():
        meant = _group_meant(name)
        if meant and (left_out := [host for host in hosts if host not in members]):
            yield Finding(
                Code.GROUP_UNKNOWN,
                None,
                f"the group {name} means nothing to rayfleet, which leaves out {some_of(left_out)}",
                f"Rename the group to {meant}, or list it under that group's children.",
                subject=name,
            )
