"""Asks the head what the cluster looks like. Changes nothing and returns no secret."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import apps, cluster_probe, credentials, host, layout, network, services, store

_READ_SECONDS = 8
_CONNECT_SECONDS = 20
_NAMES = ("NOTES", "APP_NOTES", "APP_MARK", "HEAD_NODE", "COPIES")
# With its defaults, Ray's client keeps trying for 40 s and more.
_IMPATIENT = {"RAY_py_gcs_connect_timeout_s": "3", "RAY_nums_py_gcs_reconnect_retry": "1"}


def _head(node: Mapping[str, Any]) -> tuple[str, int] | None:
    """By either file, since one may be damaged."""
    client = host.read_text(layout.CLIENT_ENV) or ""
    if match := re.search(r"^RAY_ADDRESS=(.+):(\d+)$", client, re.MULTILINE):
        return match[1], int(match[2])
    return (node["head_ip"], node["head_port"]) if "head_ip" in node else None


def _python() -> str:
    """That of the link to the environment in use, or failing that of the running service."""
    python = f"{layout.CURRENT}/bin/python"
    if Path(python).exists():
        return python
    return str(next(iter(services.states(layout.SERVICE)[layout.SERVICE]["command"]), python))


def _ask(head: tuple[str, int], request: Mapping[str, Any]) -> dict[str, Any]:
    address = f"{head[0]}:{head[1]}"
    if (knock := network.knock([head])[0]) != "open":
        return {"error": f"nothing answers at {address}", "no_gcs": knock == "closed"}
    seconds = _READ_SECONDS + bool(request["probe"]) * (request["probe_seconds"] + _CONNECT_SECONDS)
    try:
        # A clean environment, so that no proxy of the caller's comes between us and the GCS.
        return host.run_script(
            _python(),
            cluster_probe,
            {**request, "names": {name: getattr(layout, name) for name in _NAMES}},
            env={"PATH": os.defpath, "HOME": layout.HOME, "RAY_ADDRESS": address, **_IMPATIENT},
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


def read_cluster(
    probe: Sequence[str], probe_seconds: int, *, last_try: bool, work: bool
) -> dict[str, Any]:
    request = {"probe": probe, "probe_seconds": probe_seconds, "last_try": last_try, "work": work}
    node = host.read_map(layout.RECORD)
    if not (head := _head(node)):
        return {"error": "it has not been deployed"}
    several: dict[str, Any] = {}
    if head[0] == layout.FORWARDER and (heads := host.read_map(layout.HEADS)):
        beacons = store.beacons()
        leader = next((name for name, said in beacons.items() if said["state"] == "leader"), None)
        if not leader:
            is_down = {said["state"] for said in beacons.values()} <= {"waiting"}
            return {"error": "no head leads", "heads": heads, "beacons": beacons, "no_gcs": is_down}
        head = heads["addresses"][leader], heads["ports"]["gcs"]
        several = {"beacons": beacons, "leader": leader}
    result = _ask(head, request)
    if "error" in result:
        journal = services.journal(layout.HEAD_SERVICE if several else layout.SERVICE)
        return {**result, "journal": journal, "token_flaw": credentials.token_flaw()}
    has_lock = Path(layout.LOCK).exists()
    of_leader = result["app_notes"].pop(layout.APP_UNITS, {})
    if several and not Path(layout.LEADING).exists():
        units = {
            unit: {"state": state, "uptime": result["time"] - since, "journal": []}
            for unit, (state, since) in of_leader.items()
        }
    else:
        states = services.states(*services.app_units())
        units = {unit: _with_journal(unit, state) for unit, state in states.items()}
    return {
        **result,
        **several,
        "cluster": node.get("cluster"),
        "damaged": [layout.LOCK] * (has_lock and "sets" not in host.read_map(layout.LOCK)),
        "underway": Path(layout.UNDERWAY).exists(),
        "apps": units,
        "app_versions": apps.versions(),
        "certificates": {path.stem: path.read_text() for path in Path(layout.ISSUED).glob("*.pem")},
    }
