"""Carry over Ray's environment: a variable becomes its setting, if we have one, or `ray_env`."""

import re
from collections.abc import Callable, Mapping

from rayfleet._init import values
from rayfleet._init.draft import NotCarriedError, Part
from rayfleet._init.shell import literal, shown

OVERRIDES = ("RAY_OVERRIDE_RESOURCES", "RAY_OVERRIDE_LABELS")
"""The variables that beat the flags. For all others, the flag wins."""

_PORTS = {
    "AUTOSCALER_METRIC_PORT": "autoscaler_metrics",
    "DASHBOARD_METRIC_PORT": "dashboard_metrics",
}
_ALREADY_ON_PATH = re.compile(r"|\$PATH|\$\{PATH\}|(/usr(/local)?)?/s?bin/?")


def _choice(meanings: Mapping[str, object]) -> Callable[[str], object]:
    def read(text: str) -> object:
        if text.lower() not in meanings:
            raise NotCarriedError(f"only {' and '.join(meanings)} have a setting")
        return meanings[text.lower()]

    return read


def _cards(text: str) -> list[int | str]:
    return [] if text == "-1" else [values.number(index) for index in text.split(",") if index]


def _spill_folder(text: str) -> str:
    match values.from_json(text):
        case {"type": "filesystem", "params": {"directory_path": str(path) | [str(path)]}}:
            return path
    raise NotCarriedError("ray_spill_dir takes one local folder")


_PER_HOST: Mapping[str, tuple[str, Callable[[str], object]]] = {
    "CUDA_VISIBLE_DEVICES": ("ray_gpus", _cards),
    "RAY_TMPDIR": ("ray_temp_dir", str),
    "RAY_object_spilling_directory": ("ray_spill_dir", str),
    "RAY_object_spilling_config": ("ray_spill_dir", _spill_folder),
    "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": ("ray_drain_seconds", values.number),
}
_CLUSTER_WIDE: Mapping[str, tuple[str, Callable[[str], object]]] = {
    "RAY_AUTH_MODE": ("ray_auth", _choice({"token": True, "disabled": False})),
    "RAY_USE_TLS": ("ray_tls", values.boolean),
    "RAY_gcs_storage": ("ray_head_storage", _choice({"rocksdb": "disk", "memory": "memory"})),
}


def carry_variables(within: Part, variables: Mapping[str, str]) -> None:
    # In Ray, a spill directory beats a spill config.
    for name in sorted(variables, key=lambda name: name == "RAY_object_spilling_config"):
        with within.draft.part(within.scope, within.item(name).origin) as part:
            if name == "PATH":
                _carry_path(part, variables[name])
            else:
                _carry(part, name, literal(variables[name]))


def carry_system_config(part: Part, text: str) -> None:
    """The head hands this to every node. Ray reads each of its keys from RAY_KEY too."""
    variables = {}
    for key, value in values.as_map(values.from_json(text), "values").items():
        if isinstance(value, str | bool):
            variables[f"RAY_{key}"] = value if isinstance(value, str) else str(value).lower()
        else:
            part.item(key).leave("Ray takes only text, a number or a boolean here")
    carry_variables(part.everywhere, variables)


def _carry(part: Part, name: str, text: str) -> None:
    if name == "RAY_OVERRIDE_RESOURCES":
        values.propose_resources(part, values.from_json(text or "{}"))
    elif name == "RAY_OVERRIDE_LABELS":
        values.propose_labels(part, values.from_json(text or "{}"))
    elif name in _PORTS:
        part.everywhere.propose("ray_ports", {_PORTS[name]: values.number(text)})
    elif name in _PER_HOST:
        variable, read = _PER_HOST[name]
        part.propose(variable, read(text))
    elif name in _CLUSTER_WIDE:
        variable, read = _CLUSTER_WIDE[name]
        part.everywhere.propose(variable, read(text))
    else:
        part.propose("ray_env", {name: text})


def _carry_path(part: Part, word: str) -> None:
    for folder in shown(word).split(":"):
        if _ALREADY_ON_PATH.fullmatch(folder):
            continue
        if re.search(r"[$`~]", folder):
            part.item(folder).leave("the shell computes this; write it out in ray_extra_path")
        else:
            part.item(folder).propose("ray_extra_path", [folder])
