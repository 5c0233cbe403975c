"""Every variable: its name, its parser and its meaning. The specs hold the defaults.

docs/variables.md and the roles' argument specs are made from this: `python -m tools.reference`.
"""

import re
from collections.abc import Callable
from typing import Any

from rayfleet._declare import gateway, network, notify, software
from rayfleet._declare.apps import parse_apps
from rayfleet._declare.checks import parse_checks
from rayfleet._declare.hold import parse_hold
from rayfleet._declare.serve_config import parse_http_options
from rayfleet._declare.values import (
    InvalidError,
    as_bool,
    as_items,
    as_list,
    as_map,
    as_text,
    host_path,
    local_path,
    matching,
    one_of,
    set_of,
    whole_number,
)
from rayfleet._host.frozen import frozen


@frozen
class Variable:
    name: str
    parse: Callable[[object], Any]
    meaning: str
    unset: str | None = None
    """The default in words, where the spec's own does not say it."""
    secret: bool = False
    """Its value is never shown."""
    on_every_host: bool = False
    """For a cluster-wide one: a host that leaves it unset means the default, not "as others"."""
    is_text: bool = False
    """Ansible's own check for a string passes every spelling that `parse` does."""


_name = matching(r"[A-Za-z0-9][\w.-]{0,62}", "Use up to 63 letters, digits and . _ -.")
_account = matching(r"\w[\w.@-]{0,63}\$?", "Give the name of a user or group on the host.")
_url = matching(r"(https?|file)://\S+", "Give a URL that starts with https://, http:// or file://.")
_token = matching(r"\s*[!-~]+\s*", "Use printable ASCII with no spaces: `openssl rand -hex 32`.")
_slice = matching(r"MIG-[\w/-]{8,80}", "Name a slice by its UUID, as `nvidia-smi -L` does.")
_system_package = matching(r"[A-Za-z0-9][\w.+:-]{0,127}", "Give a package's name, with no version.")
_serial = matching(r"[1-9]\d{0,5}|([1-9]\d?|100)%", "Use a number of hosts, or one like 25%.")


def _urls(value: object) -> tuple[str, ...]:
    """A URL can hold a comma, so only one before the next URL separates two."""
    return tuple(map(_url, as_items(value, r",\s*(?=(?:https?|file)://)")))


def _cards(value: object) -> tuple[int | str, ...]:
    items = as_items(value)
    slices = [_slice(item) for item in items if str(item).upper().startswith("MIG")]
    if items == [value] and not slices:
        hint = "List cards by index, as in [0, 1]. A number of GPUs goes in ray_resources."
        raise InvalidError("this could be a count or an index", hint)
    if slices and len(slices) < len(items):
        hint = "List only MIG slices, or only whole cards."
        raise InvalidError("CUDA hides whole cards from a process that sees a slice", hint)
    return tuple(sorted(set(slices))) or set_of(whole_number(0, 255))(value)


def _shared_path(value: object) -> str:
    path = host_path(value)
    if re.match(r"/(tmp|var/tmp|usr|etc|boot)(/|$)", path):
        hint = "Mount it under /mnt, /srv or /home."
        raise InvalidError("the service has this folder to itself, or cannot write there", hint)
    return path


# By their field in NodeSpec. These merge from layers, and are then parsed item by item.
WITH_LAYERS = {
    "resources": Variable(
        "ray_resources",
        as_map,
        "A map of what the node offers, in the names that Ray reports. `CPU`, `GPU`, "
        "`memory` and `object_store_memory` belong here too.",
    ),
    "labels": Variable(
        "ray_labels",
        as_map,
        "A map of node labels, in Kubernetes syntax. Every node also gets `rayfleet/host`.",
    ),
    "env": Variable(
        "ray_env",
        as_map,
        "A map of environment variables for the service, and so for tasks and actors.",
        secret=True,
    ),
    "files": Variable(
        "ray_files",
        as_map,
        "A map of models and data for the host, each with a `source`, and optionally `sha256`, "
        "`include` and `token`. Each is at `/var/lib/ray/files/NAME`.",
        secret=True,
    ),
    "packages": Variable(
        "ray_pip_packages",
        as_list,
        "A list of requirements, requirements files, `pyproject.toml`, `uv.lock` and "
        "`pylock.toml` files, project folders, git URLs, wheels and globs of wheels. Hosts "
        "may differ, under one lock.",
    ),
    "environments": Variable(
        "ray_environments",
        as_map,
        "A map of further Python environments. Each has a name, and a list like that of "
        "`ray_pip_packages`.",
    ),
}
# By their field in NodeSpec.
PER_HOST = {
    "node_ip": Variable(
        "ray_node_ip",
        network.parse_node_ip,
        "The address that Ray uses, as an IPv4 address, a subnet or an interface name.",
        unset="the host's address on the route to the head",
        is_text=True,
    ),
    "port_overrides": Variable(
        "ray_ports",
        network.parse_ports,
        "A map over the default ports, each from 1024 to 65535.",
        unset="the default ports",
    ),
    "python": Variable(
        "ray_python",
        software.parse_python,
        "A path or command on the host; or a quoted version, or a tar archive on the "
        "controller, to be put there.",
        unset="`python3`",
        is_text=True,
    ),
    "users": Variable(
        "ray_users",
        set_of(_account),
        "A list of logins that may run jobs. Once it is set, others lose that right.",
        unset="the SSH user",
    ),
    "service_groups": Variable(
        "ray_service_groups",
        set_of(_account),
        "A list of further groups for the service, such as `video`.",
    ),
    "writable_paths": Variable(
        "ray_writable_paths",
        set_of(host_path),
        "A list of folders that tasks write to. Missing ones are created.",
    ),
    "system_packages": Variable(
        "ray_system_packages",
        set_of(_system_package),
        "A list of the distribution's packages, to be installed if they are missing.",
    ),
    "uid": Variable(
        "ray_uid",
        whole_number(1, 2**31 - 1),
        "The id of the service's user, for folders on NFS.",
        unset="a free system id",
    ),
    "extra_path": Variable(
        "ray_extra_path",
        lambda value: tuple(map(host_path, as_items(value))),
        "A list of folders for the service's `PATH`, after the cluster's Python.",
    ),
    "gpus": Variable(
        "ray_gpus",
        _cards,
        "A list of the cards that Ray may use, by their index in `nvidia-smi`; or of MIG "
        "slices, by UUID.",
        unset="all cards",
    ),
    "logical_gpus": Variable(
        "ray_logical_gpus",
        as_bool,
        "Whether the host may declare more GPUs than it has.",
    ),
    "temp_dir": Variable(
        "ray_temp_dir",
        host_path,
        "A folder for Ray's sessions and logs, which go in its subfolder `rayfleet/HOST.CLUSTER`.",
        unset="`/var/lib/ray/tmp`",
        is_text=True,
    ),
    "spill_dir": Variable(
        "ray_spill_dir",
        host_path,
        "A folder for spilled objects, which go in its subfolder `rayfleet/HOST.CLUSTER`.",
        unset="with the sessions",
        is_text=True,
    ),
    "drain_seconds": Variable(
        "ray_drain_seconds",
        whole_number(1, 86400),
        "How long running work may take to finish when the node stops, from 1 to 86400.",
    ),
    "hold": Variable(
        "ray_hold",
        parse_hold,
        "A reason, in one line, why this worker is drained and kept out of the cluster, "
        "across reboots.",
    ),
    "optional": Variable(
        "ray_optional",
        as_bool,
        "Whether this worker may be off.",
    ),
    "checks": Variable(
        "ray_checks",
        parse_checks,
        "A map of commands that the host runs, each with `command`, and optionally `guards`,"
        " `every` and `timeout`. While one fails, the resources in its `guards` are not "
        "offered; without `guards`, the whole node is not.",
        secret=True,
    ),
}
# By their field in Settings.
CLUSTER_WIDE = {
    "name": Variable(
        "ray_cluster_name",
        _name,
        "The cluster's name. A host that belongs to a cluster of another name is refused.",
        on_every_host=True,
    ),
    "version": Variable(
        "ray_version",
        software.parse_ray_version,
        f"The exact version of Ray: {software.OLDEST_RAY} or later, and with Serve "
        f"{software.OLDEST_SERVE} or later.",
        on_every_host=True,
        is_text=True,
    ),
    "extras": Variable(
        "ray_extras",
        set_of(_name),
        "A list of Ray's extras. With `[]` there is no dashboard, job server or metrics.",
        on_every_host=True,
    ),
    "auth": Variable(
        "ray_auth",
        as_bool,
        "Whether Ray demands the token.",
        on_every_host=True,
    ),
    "token": Variable(
        "ray_auth_token",
        lambda value: _token(value).strip(),
        "The token. Keep it in Vault.",
        unset="the head makes one",
        secret=True,
    ),
    "tls": Variable(
        "ray_tls",
        as_bool,
        "Whether nodes use mutual TLS, with a certificate authority on the head.",
        on_every_host=True,
    ),
    "tls_days": Variable(
        "ray_tls_days",
        whole_number(1, 3650),
        "The lifetime of a node's certificate, from 1 to 3650 days. A deploy renews it in "
        "the last third.",
    ),
    "firewall": Variable(
        "ray_firewall",
        as_bool,
        "Whether nftables closes Ray's ports to all but the cluster's hosts.",
        on_every_host=True,
    ),
    "firewall_allow": Variable(
        "ray_firewall_allow",
        set_of(network.parse_network),
        "A list of further IPv4 addresses and networks that the firewall admits.",
    ),
    "dashboard_host": Variable(
        "ray_dashboard_host",
        network.parse_listening_address,
        "The IPv4 address that the dashboard listens on, or `localhost`.",
        is_text=True,
    ),
    "allow_open_dashboard": Variable(
        "ray_allow_open_dashboard",
        as_bool,
        "Whether the dashboard may listen beyond loopback while `ray_auth` is off.",
    ),
    "client": Variable(
        "ray_client",
        as_bool,
        "Whether the head listens for Ray Client.",
    ),
    "profiling": Variable(
        "ray_profiling",
        as_bool,
        "Whether the dashboard may take stack traces and flame graphs of tasks.",
    ),
    "shared_paths": Variable(
        "ray_shared_paths",
        set_of(_shared_path),
        "A list of folders that every node must see as one, and that the service can write to.",
    ),
    "head_storage": Variable(
        "ray_head_storage",
        lambda value: one_of("memory", "disk")(as_text(value).lower()),
        "Where the head keeps its state. With `disk`, workers and detached actors survive its "
        "restart; with `memory` they do not. Before Ray 2.57.0 it is `memory`. Several heads "
        "replicate it, whatever this says.",
        is_text=True,
    ),
    "apps": Variable(
        "ray_apps",
        parse_apps,
        "A map of apps, each with `command` or `serve`, and optionally `source`, `schedule`, "
        "`working_dir`, `env` and `timeout`. It takes layers.",
        secret=True,
    ),
    "serve_host": Variable(
        "ray_serve_host",
        network.parse_proxy_address,
        "Where Serve's proxies listen: `127.0.0.1`, or `0.0.0.0` for other machines. They ask "
        "for no token. With the gateway it is `0.0.0.0`, whatever this says.",
        is_text=True,
    ),
    "serve_allow": Variable(
        "ray_serve_allow",
        set_of(network.parse_network),
        "A list of IPv4 addresses and networks that the firewall admits to Serve's proxies alone.",
    ),
    "serve_http_options": Variable(
        "ray_serve_http_options",
        parse_http_options,
        "A map with any of `request_timeout_s`, `keep_alive_timeout_s` and `root_path`, for "
        "Serve's proxies. A change restarts Serve and all its apps.",
    ),
    "gateway": Variable(
        "ray_gateway",
        as_bool,
        "Whether every head runs the gateway, which gives callers with a key the apps, the "
        "dashboard and the job API over HTTPS.",
    ),
    "gateway_keys": Variable(
        "ray_gateway_keys",
        gateway.parse_keys,
        "A map of callers, each with `key` and `may`, which lists `view`, `submit`, `apps` or "
        "`app:NAME`. Keep the keys in Vault.",
        secret=True,
    ),
    "gateway_address": Variable(
        "ray_gateway_address",
        gateway.parse_address,
        "A free IPv4 address on the heads' network, which floats to a head whose gateway answers.",
        is_text=True,
    ),
    "gateway_certificate": Variable(
        "ray_gateway_certificate",
        gateway.parse_certificate,
        "A map with `key` and `chain`, each the path of a PEM file on the controller or its text.",
        unset="one from the cluster's authority",
        secret=True,
    ),
    "notify": Variable(
        "ray_notify",
        notify.parse_receivers,
        "A list of Apprise's URLs, to which the heads send word of faults and of their end.",
        secret=True,
    ),
    "heartbeat_url": Variable(
        "ray_heartbeat_url",
        notify.parse_heartbeat,
        "A URL that the leader fetches every minute while the cluster is up.",
        secret=True,
    ),
    "serial": Variable(
        "ray_serial",
        _serial,
        "How many running workers restart at once, as a number or a percentage.",
    ),
    "protect_work": Variable(
        "ray_protect_work",
        as_bool,
        "Whether a change that would end actors for good is refused. Jobs are guarded either way.",
    ),
    "interrupt_jobs": Variable(
        "ray_interrupt_jobs",
        as_bool,
        "Whether a change may go ahead although it would interrupt running jobs, or end "
        "actors that `ray_protect_work` protects.",
    ),
    "accept_loss": Variable(
        "ray_accept_loss",
        as_bool,
        "Whether several heads may go on from the newest copy of their state that is left, although"
        " a head that is away may have a newer one. Give it with `-e`, for one run.",
    ),
    "gather_facts": Variable(
        "ray_gather_facts",
        as_bool,
        "Whether facts are gathered, so that `ray_*` values may use them. It costs a trip to"
        " every host.",
        on_every_host=True,
    ),
    "wheelhouse": Variable(
        "ray_wheelhouse",
        local_path,
        "A folder of wheels on the controller. With it, no index is contacted.",
        is_text=True,
    ),
    "index_url": Variable(
        "ray_pip_index_url",
        _url,
        "The package index.",
        unset="PyPI",
        secret=True,
        is_text=True,
    ),
    "extra_index_urls": Variable(
        "ray_pip_extra_index_urls",
        _urls,
        "A list of further package indexes.",
        secret=True,
    ),
    "python_mirror": Variable(
        "ray_python_mirror",
        _url,
        "The URL that a `ray_python` version is downloaded from.",
        unset="uv's source",
        secret=True,
        is_text=True,
    ),
    "conda_channel": Variable(
        "ray_conda_channel",
        _url,
        "The conda channel that the controller fetches Valkey and Caddy from.",
        unset="the conda-forge channel",
        secret=True,
        is_text=True,
    ),
}

LAYERED = (*(variable.name for variable in WITH_LAYERS.values()), "ray_apps")
VARIABLES = {
    variable.name: variable
    for table in (WITH_LAYERS, PER_HOST, CLUSTER_WIDE)
    for variable in table.values()
}
