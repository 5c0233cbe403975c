"""Carry over the flags and the environment of one `ray start`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rayfleet._init import values
from rayfleet._init.draft import Draft, Group, NotCarriedError
from rayfleet._init.options import split_options
from rayfleet._init.shell import literal, shown
from rayfleet._init.source import is_ip

_RESOURCES = {
    "--num-cpus": "CPU",
    "--num-gpus": "GPU",
    "--memory": "memory",
    "--object-store-memory": "object_store_memory",
}
_PORTS = {
    "--port": "gcs",
    "--redis-port": "gcs",
    "--dashboard-port": "dashboard",
    "--ray-client-server-port": "client",
    "--node-manager-port": "node_manager",
    "--object-manager-port": "object_manager",
    "--runtime-env-agent-port": "runtime_env_agent",
    "--dashboard-agent-grpc-port": "agent_grpc",
    "--dashboard-agent-listen-port": "agent_http",
    "--metrics-export-port": "metrics",
    "--min-worker-port": "worker_min",
    "--max-worker-port": "worker_max",
}
_PORT_VARIABLES = {
    "AUTOSCALER_METRIC_PORT": "autoscaler_metrics",
    "DASHBOARD_METRIC_PORT": "dashboard_metrics",
}
_FOLDERS = {"--temp-dir": "ray_temp_dir", "--object-spilling-directory": "ray_spill_dir"}
_ADDRESSES = ("--address", "--redis-address")
_OTHERS = ("--resources", "--labels", "--node-ip-address", "--dashboard-host")
_NEEDLESS = re.compile(
    r"--(head|block|disable-usage-stats|autoscaling-config[ =].*|include-dashboard[ =](?i:true))"
)
_MANAGED = re.compile(
    r"RAY_(ADDRESS|AUTH_.*|USE_TLS|TLS_.*|OVERRIDE_.*|TMPDIR|gcs_storage.*)|PATH|HOME|VIRTUAL_ENV"
)


@dataclass(frozen=True)
class RayStart:
    """One `ray start`, with its words as the shell module gives them."""

    section: str
    arguments: Sequence[str]
    environment: Mapping[str, str]


def carry_start(draft: Draft, group: Group, start: RayStart) -> None:
    known = (*_RESOURCES, *_PORTS, *_FOLDERS, *_ADDRESSES, *_OTHERS)
    try:
        flags, rest = split_options(start.arguments, known)
    except NotCarriedError as why:
        draft.leave(f"{start.section}: {shown('ray start', *start.arguments)}", why)
        return

    for flag, (*_, value) in flags.items():  # As in Ray, the last of a repeated flag counts.
        origin = f"{start.section}: {flag}={shown(value)}"
        try:
            _carry_flag(draft, group, flag, value, origin)
        except NotCarriedError as why:
            draft.leave(origin, why)

    for flag in re.split(r" (?=-)", shown(*rest)):
        if flag and not _NEEDLESS.fullmatch(flag):
            without_secret = re.sub(r"(?<=password)[ =].*", "", flag)
            draft.leave(f"{start.section}: {without_secret}", "no variable stands for this flag")

    for name, value in start.environment.items():
        origin = f"{start.section}: {name}"
        try:
            _carry_variable(draft, group, name, value, origin)
        except NotCarriedError as why:
            draft.leave(origin, why)


def _carry_flag(draft: Draft, group: Group, flag: str, word: str, origin: str) -> None:
    if flag in _ADDRESSES:
        _check_head_address(draft, shown(word))
        return
    text, target = literal(word), group.variables
    if flag in _RESOURCES:
        values.put_resources(draft, target, {_RESOURCES[flag]: text}, origin)
    elif flag in _PORTS:
        _put_port(draft, _PORTS[flag], text, origin)
    elif flag in _FOLDERS:
        target[_FOLDERS[flag]] = values.absolute_path(text)
    elif flag == "--resources":
        values.put_resources(draft, target, values.json_value(text), origin)
    elif flag == "--labels":
        values.put_labels(draft, target, values.label_map(text), origin)
    elif flag == "--dashboard-host":
        draft.put(draft.cluster, "ray_dashboard_host", text, origin)
    elif flag == "--node-ip-address":
        if len(group.hosts) != 1 or not is_ip(text) or text == "0.0.0.0":
            raise NotCarriedError("it is not one host's own IP address; set ray_node_ip per host")
        (host,) = group.hosts.values()
        draft.put(host, "ray_node_ip", text, origin)


def _carry_variable(draft: Draft, group: Group, name: str, word: str, origin: str) -> None:
    if _MANAGED.fullmatch(name):
        raise NotCarriedError("rayfleet manages this variable")
    text = literal(word)
    if name == "CUDA_VISIBLE_DEVICES":
        group.variables["ray_gpus"] = values.gpu_indices(text)
    elif name in _PORT_VARIABLES:
        _put_port(draft, _PORT_VARIABLES[name], text, origin)
    else:
        group.variables.setdefault("ray_env", {})[name] = text


def _put_port(draft: Draft, name: str, text: str, origin: str) -> None:
    port = values.port(text)
    draft.put(draft.cluster.setdefault("ray_ports", {}), name, port, origin)


def _check_head_address(draft: Draft, address: str) -> None:
    """Workers always join the inventory's head, so any other address is lost."""
    host, _, port = address.rpartition(":")
    is_head = host in ("$RAY_HEAD_IP", "${RAY_HEAD_IP}") or (
        draft.names.get(host.strip("[]")) in draft.head.hosts
    )
    gcs_port = draft.cluster.get("ray_ports", {}).get("gcs", 6379)
    if not (is_head and port == str(gcs_port)):
        raise NotCarriedError(f"workers will join provider.head_ip on port {gcs_port}")
