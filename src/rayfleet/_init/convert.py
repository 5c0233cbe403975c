"""Turn a checked `ray up` file into a draft of the inventory."""

import re
import shlex
from itertools import zip_longest

from rayfleet._init.draft import Draft, Group
from rayfleet._init.node_types import NODE_TYPE_KEYS, carry_node_types
from rayfleet._init.scripts import carry_scripts
from rayfleet._init.source import COMMAND_KEYS, Config, is_ip

# A host's name becomes the value of a Ray label, which allows no more than this.
_NAME = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
_PROVIDER_KEYS = ("type", "head_ip", "worker_ips", "external_head_ip", "external_worker_ips")


def convert(config: Config) -> Draft:
    draft = Draft()
    _carry_name(draft, config.get("cluster_name"))
    _carry_hosts(draft, config["provider"])
    _carry_login(draft, config.get("auth") or {})
    carry_scripts(draft, config)  # Before the node types: the flags are what Ray really used.
    carry_node_types(draft, config)
    used = ("cluster_name", "provider", "auth", *COMMAND_KEYS, *NODE_TYPE_KEYS)
    draft.leave_rest("", config, used)
    return draft


def _carry_name(draft: Draft, name: object) -> None:
    if isinstance(name, str) and _NAME.fullmatch(name):
        draft.cluster["ray_cluster_name"] = name
    elif name:
        draft.leave(f"cluster_name: {name}", "ray_cluster_name takes letters, digits and . _ -")


def _carry_hosts(draft: Draft, provider: Config) -> None:
    _add_host(draft, draft.head, provider["head_ip"], provider.get("external_head_ip"), "head")
    pairs = zip_longest(provider.get("worker_ips") or [], provider.get("external_worker_ips") or [])
    for number, (address, external) in enumerate(pairs, start=1):
        if address in draft.names:
            draft.leave(f"provider.worker_ips: {address}", "it is listed already, and runs once")
        else:
            _add_host(draft, draft.workers, address, external, f"worker{number}")
    draft.leave_rest("provider.", provider, _PROVIDER_KEYS)


def _add_host(draft: Draft, group: Group, address: str, external: str | None, alias: str) -> None:
    name = draft.names[address] = address if _NAME.fullmatch(address) else alias
    host = group.hosts[name] = {}
    if (ssh_address := external or address) != name:
        host["ansible_host"] = ssh_address
    if ssh_address == address:
        return
    if is_ip(address):
        host["ray_node_ip"] = address
    else:
        draft.leave(f"provider: {address} as Ray's address", "ray_node_ip takes no host names")


def _carry_login(draft: Draft, auth: Config) -> None:
    if user := auth.get("ssh_user"):
        draft.cluster["ansible_user"] = user
    if key := auth.get("ssh_private_key"):
        draft.cluster["ansible_ssh_private_key_file"] = key
        if not key.startswith(("/", "~")):
            draft.leave(
                f"auth.ssh_private_key: the folder that {key} is relative to",
                "make ansible_ssh_private_key_file absolute",
            )
    if proxy := auth.get("ssh_proxy_command"):
        draft.cluster["ansible_ssh_common_args"] = shlex.join(["-o", f"ProxyCommand={proxy}"])
    draft.leave_rest("auth.", auth, ("ssh_user", "ssh_private_key", "ssh_proxy_command"))
