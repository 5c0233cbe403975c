"""Asks the head what the cluster looks like. Changes nothing and returns no secret."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import cluster_probe, host, network, services, tls

DOCUMENTATION = """
module: _read_cluster
short_description: Read the live cluster on its head (private to rayfleet)
description: Returns nodes, totals, waiting work, jobs, apps and certificates, or why it cannot.
author: The rayfleet maintainers
"""

_READ_SECONDS = 8
_CONNECT_SECONDS = 20
# With its defaults, Ray's client keeps trying for 40 s and more.
_IMPATIENT = {"RAY_py_gcs_connect_timeout_s": "3", "RAY_nums_py_gcs_reconnect_retry": "1"}


def _ask(node: Mapping[str, Any], request: Mapping[str, Any]) -> dict[str, Any]:
    if network.knock([(node["head_ip"], node["head_port"])]) != ["open"]:
        return {"error": f"nothing answers at {node['head_ip']}:{node['head_port']}"}
    seconds = _READ_SECONDS + bool(request["probe"]) * (request["probe_seconds"] + _CONNECT_SECONDS)
    try:
        # A clean environment, so that no proxy of the caller's comes between us and the GCS.
        return host.run_script(
            host.CURRENT / "bin/python",
            cluster_probe,
            request,
            env={"PATH": os.defpath, "HOME": str(host.HOME), **_IMPATIENT},
            user="ray",
            group="ray",
            extra_groups=[],
            umask=0o007,
            timeout=seconds,
        )
    except host.HostError as error:
        timed_out = "timed out after" in str(error)[-60:]
        return {
            "error": f"the GCS gave no answer in {seconds} s" if timed_out else str(error)[-500:]
        }


def _with_journal(unit: str, state: dict[str, Any]) -> dict[str, Any]:
    steady = state["state"] == "active" and not state["restarts"]
    return {**state, "command": [], "journal": [] if steady else services.journal(unit, 40)}


def read_cluster(request: Mapping[str, Any]) -> dict[str, Any]:
    node = host.read_json(host.ETC / "node.json")
    result = _ask(node, request) if node else {"error": "it has not been deployed"}
    if "error" in result:
        return {**result, "journal": services.journal("ray.service") if node else []}
    apps = services.states(*services.app_units())
    return {
        **result,
        "cluster": node["cluster"],
        "apps": {unit: _with_journal(unit, state) for unit, state in apps.items()},
        "certificates": {path.stem: path.read_text() for path in tls.ISSUED.glob("*.pem")},
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "probe": {"type": "list", "elements": "str", "default": []},
            "probe_seconds": {"type": "int", "default": 20},
            "last_try": {"type": "bool", "default": True},
        },
        supports_check_mode=True,
    )
    module.exit_json(changed=False, cluster=read_cluster(module.params))


if __name__ == "__main__":
    main()
