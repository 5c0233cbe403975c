"""What people who know `ray start` name their variables, and where the values go here."""

import re

_PORTS = {
    "gcs": r"(gcs_|gcs_server_|redis_)?port",
    "dashboard": r"dashboard_port",
    "client": r"(ray_)?client_(server_)?port",
    "node_manager": r"node_manager_port",
    "object_manager": r"object_manager_port",
    "runtime_env_agent": r"runtime_env_agent_port",
    "agent_grpc": r"dashboard_agent_grpc_port",
    "agent_http": r"dashboard_agent_listen_port",
    "metrics": r"metrics_(export_)?port",
    "worker_min": r"min_worker_port",
    "worker_max": r"max_worker_port",
}
_MEANT = {
    **{flag: f"ray_ports: {{{key}: ...}}" for key, flag in _PORTS.items()},
    r"(worker_)?port_list": "ray_ports: {worker_min: ..., worker_max: ...}",
    r"(num_)?cpus?": "ray_resources: {CPU: ...}",
    r"num_gpus?": "ray_resources: {GPU: ...}",
    r"memory": "ray_resources: {memory: ...}",
    r"object_store(_memory|_size)?": "ray_resources: {object_store_memory: ...}",
    r"(custom|node)_resources": "ray_resources",
    r"node_labels|labels_file": "ray_labels",
    r"ip|node_ip_address|node_address": "ray_node_ip",
    r"object_spilling_directory": "ray_spill_dir",
    r"environment|env_vars": "ray_env",
    r"packages|pip|(pip_)?requirements": "ray_pip_packages",
    r"python_(version|path|interpreter)": "ray_python",
    r"token": "ray_auth_token",
}
_HINTS = {
    **{flag: f"Did you mean {meant}?" for flag, meant in _MEANT.items()},
    r"system_reserved_(cpu|memory)": "Offer less CPU or memory in ray_resources.",
    r"(redis_)?address": "Workers find the head through its ray_node_ip and ray_ports.",
    r"head": "Put the head in the group ray_head.",
    r"node_name": "A node has its host's name in the inventory.",
    r"redis_(username|password|shard_ports)": "Use ray_auth_token and ray_head_storage.",
    r"include_dashboard": "Use ray_extras: with [], there is no dashboard.",
    r"system_config": "Use ray_env, with RAY_ before each setting's name.",
    r"block|disable_usage_stats": "Remove it: rayfleet does that itself.",
    r"plasma_directory|autoscaling_config|no_redirect_output|enable_object_reconstruction"
    r"|no_monitor|tracing_startup_hook|(ray_)?debugger_external|include_log_monitor"
    r"|enable_resource_isolation|cgroup_path|proxy_server_url": (
        "No variable stands for this flag of `ray start`."
    ),
}


def instead_of(flag: str) -> str | None:
    """`flag` is written with underscores. Those that are named as our variables are not here."""
    return next((hint for pattern, hint in _HINTS.items() if re.fullmatch(pattern, flag)), None)
