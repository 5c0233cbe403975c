"""Carry over the flags and the environment of one `ray start`."""

import re
from collections.abc import Mapping, Sequence

from rayfleet._declare.network import HEAD_PORTS
from rayfleet._declare.spec import HEAD_GROUP
from rayfleet._host.frozen import frozen
from rayfleet._init import values
from rayfleet._init.draft import Draft, NotCarriedError, Part, advice
from rayfleet._init.environment import OVERRIDES, carry_system_config, carry_variables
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
    "--dashboard-port": "dashboard",
    "--ray-client-server-port": "client",
    "--node-manager-port": "node_manager",
    "--object-manager-port": "object_manager",
    "--runtime-env-agent-port": "runtime_env_agent",
    "--dashboard-agent-grpc-port": "agent_grpc",
    "--dashboard-agent-listen-port": "agent_http",
    "--metrics-export-port": "metrics",
}
_RANGE = {"--min-worker-port": "worker_min", "--max-worker-port": "worker_max"}
_FOLDERS = {"--temp-dir": "ray_temp_dir", "--object-spilling-directory": "ray_spill_dir"}
_RENAMED = {
    "--redis-port": "--port",
    "--redis-address": "--address",
    "--webui-host": "--dashboard-host",
    "--include-webui": "--include-dashboard",
    "--object-spilling-storage-path": "--object-spilling-directory",
}
_OTHERS = ("--resources", "--labels", "--system-config", "--node-ip-address")
_VALUED = {*_RESOURCES, *_PORTS, *_RANGE, *_FOLDERS, *_RENAMED, *_RENAMED.values(), *_OTHERS}
_NEEDLESS = re.compile(r"--(head|block|disable-usage-stats|autoscaling-config[ =].*)")
_OTHER_FLAGS = {
    "|".join(_VALUED): "it has no value",
    r"--worker-port-list\b.*": "ray_ports takes a range, as worker_min and worker_max",
    r"--labels-file\b.*": "that file is on the hosts; copy its labels into ray_labels",
    r"--node-name\b.*": "a node has the name of its host in hosts.yml",
    r"--redis-(password|username)\b.*": "the cluster is guarded by a token; see ray_auth",
}


@frozen
class RayStart:
    """One `ray start`, with its words as the shell module gives them."""

    section: str
    arguments: Sequence[str]
    environment: Mapping[str, str]


def carry_start(draft: Draft, group: str, start: RayStart) -> None:
    """In the order of Ray's precedence, since the earlier of two values is kept."""
    section = Part(draft, group, start.section)
    options, rest = split_options(start.arguments, _VALUED)
    flags = dict(options)  # As in Ray, the last of a repeated flag counts.

    carry_variables(section, {k: v for k, v in start.environment.items() if k in OVERRIDES})
    if ends := {flag: flags.pop(flag) for flag in _RANGE if flag in flags}:
        with draft.part(group, _origin(start, ends)) as part:  # Neither end makes sense alone.
            part.propose("ray_ports", {_RANGE[f]: values.number(literal(ends[f])) for f in ends})
    for flag, word in flags.items():
        with draft.part(group, _origin(start, {flag: word})) as part:
            _carry_flag(part, _RENAMED.get(flag, flag), word)
    for flag in re.split(r" (?=-)", shown(*rest)):
        if flag and not _NEEDLESS.fullmatch(flag):
            section.item(flag).leave(advice(_OTHER_FLAGS, flag, "no variable stands for this flag"))
    carry_variables(section, {k: v for k, v in start.environment.items() if k not in OVERRIDES})


def _origin(start: RayStart, flags: Mapping[str, str]) -> str:
    """JSON is left out, since each of its entries is named where it matters."""
    words = (flag if word.startswith("{") else f"{flag}={word}" for flag, word in flags.items())
    return f"{start.section}: {shown(*words)}"


def _carry_flag(part: Part, flag: str, word: str) -> None:
    if flag == "--address":
        _check_head_address(part.draft, shown(word))
        return
    text = literal(word)
    if flag in _RESOURCES:
        part.propose("ray_resources", {_RESOURCES[flag]: values.number(text)})
    elif flag in _PORTS:
        owner = part.everywhere if _PORTS[flag] in HEAD_PORTS else part
        owner.propose("ray_ports", {_PORTS[flag]: values.number(text)})
    elif flag in _FOLDERS:
        part.propose(_FOLDERS[flag], text)
    elif flag == "--resources":
        values.propose_resources(part, values.from_json(text))
    elif flag == "--labels":
        values.propose_labels(part, values.label_map(text))
    elif flag == "--system-config":
        carry_system_config(part, text)
    elif flag == "--node-ip-address":
        _carry_node_ip(part, text)
    elif flag == "--dashboard-host":
        part.everywhere.propose("ray_dashboard_host", text)
    elif flag == "--include-dashboard" and not values.boolean(text) and part.scope == HEAD_GROUP:
        part.draft.no_dashboard = part.everywhere


def _carry_node_ip(part: Part, text: str) -> None:
    hosts = list(part.draft.groups[part.scope])
    if len(hosts) != 1 or not is_ip(text):
        raise NotCarriedError("it is not one host's own IP address; set ray_node_ip per host")
    Part(part.draft, hosts[0], part.origin).propose("ray_node_ip", text)


def _check_head_address(draft: Draft, address: str) -> None:
    """Workers always join the inventory's head, so any other address is lost."""
    host, _, port = address.rpartition(":")
    is_head = host in ("$RAY_HEAD_IP", "${RAY_HEAD_IP}") or (
        draft.names.get(host.strip("[]")) in draft.groups[HEAD_GROUP]
    )
    ports = (proposal.value for proposal in draft.proposals if proposal.variable == "ray_ports")
    gcs_port = next((given["gcs"] for given in ports if "gcs" in given), HEAD_PORTS["gcs"])
    if not (is_head and port == str(gcs_port)):
        raise NotCarriedError("workers will join provider.head_ip, on the head's port")
