"""The cause of a missing node, from what was found on its host."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rayfleet import _layout as layout
from rayfleet._findings import Code, Finding
from rayfleet._report import format_size

TOKEN_FLAWS = {
    "empty": "is empty",
    "garbled": "is not one word of printable ASCII",
    "short": "is too short to be a secret, and is not the token that the cluster had",
}
TOKEN_HINT = (
    "Copy the file from a worker, or set ray_auth_token, or make a new token with "
    "`rotate_secrets -e ray_interrupt_jobs=true`."
)

Examined = Mapping[str, Any]

# The ports without which a node cannot be in a cluster.
_VITAL = ("gcs", "beacon", "node_manager", "object_manager")
_FULL = 64 << 20
_OPENING = {
    "ufw": "ufw allow from {}",
    "firewalld": "firewall-cmd --permanent --zone=trusted --add-source={} && firewall-cmd --reload",
}
_KEPT_OUT = "out of the cluster"
_TELLING = re.compile(
    r"error|fail|fatal|refus|denied|mismatch|no space|invalid|abort|exception|cannot|killed"
    r"|\.(err|out):",
    re.IGNORECASE,
)
_CAME_UP = re.compile(r"Started (ray\.service|Ray (head|worker))")
_ROUTINE = re.compile(
    r"Failed with result|Failed to start ray|Killing process|Main process exited|^raise "
    r"|Failed to determine local IP"
)


def doors(examined: Examined) -> list[tuple[str, int]]:
    """Where other nodes must be able to reach the host that was examined."""
    node = examined["node"]
    return [(node["address"], node["ports"][n]) for n in _VITAL if node and n in node["ports"]]


def telling_lines(journal: Sequence[str], most: int = 8) -> tuple[str, ...]:
    """The latest lines that say what went wrong, each once, however often the service looped."""
    lines = [re.sub(r"\x1b\[[\d;]*m", "", line).strip()[:300] for line in journal if line.strip()]
    # What came before the last time that Ray was up is another story.
    up = [index for index, line in enumerate(lines) if _CAME_UP.match(line)]
    lines = lines[up[-1] :] if up else lines
    telling = [line for line in lines if _TELLING.search(line) and not _ROUTINE.search(line)]
    latest: dict[str, str] = {}
    for line in reversed(telling or lines):
        latest.setdefault(re.sub(r"[0-9a-f]{8,}|\d+", "", line), line)
    return tuple(reversed(list(latest.values())[:most]))


def unreachable(host: str, error: str) -> Finding:
    hint = "Check its power, its network, SSH and sudo."
    return Finding(Code.HOST_UNREACHABLE, host, f"cannot be reached: {error.strip()}", hint)


def diagnose(host: str, found: Examined, head: Examined) -> Finding:
    """The host and the head have each knocked at the other's doors."""
    service, log = found["service"], telling_lines(found["journal"])
    if not service or not service["installed"]:
        return Finding(Code.NOT_DEPLOYED, host, "has no ray.service", "Run the site playbook.")
    if not found["node"]:
        message = f"has no {layout.RECORD} that can be read"
        return Finding(Code.NOT_DEPLOYED, host, message, "Run the site playbook.")
    if found["free"] < _FULL:
        message = f"its disk is full: Ray's folder has {format_size(found['free'])} free"
        hint = "Free some space, or move the folder with ray_temp_dir."
        return Finding(Code.DISK_FULL, host, message, hint, actual=found["free"], evidence=log)
    if service["state"] in ("inactive", "failed"):
        hint = "Run the site playbook, or `systemctl start ray` there."
        return Finding(Code.SERVICE_STOPPED, host, "ray.service is stopped", hint)
    if (status := service["status"]).startswith(_KEPT_OUT):
        hint = "Mend what it checks, and the node returns by itself."
        return Finding(Code.CHECK_FAILED, host, f"its node is {status}", hint)
    if head.get("node") and (
        finding := _mismatch(host, found, head, log) or _blocked(host, found, head)
    ):
        return finding
    hint = "Correct what the log names; `journalctl -u ray` there has the rest."
    if service["restarts"] and service["state"] != "active":
        message = f"ray.service keeps failing (restarts: {service['restarts']})"
        return Finding(Code.SERVICE_CRASHING, host, message, hint, evidence=log)
    message = (
        f"ray.service is {service['state']} ({service['status']}), but its node does not answer"
    )
    hint = "If it has just started, wait; if it is frozen, `systemctl restart ray` there."
    return Finding(Code.SERVICE_STUCK, host, message, hint, evidence=log)


def _mismatch(host: str, found: Examined, head: Examined, log: tuple[str, ...]) -> Finding | None:
    hint = "Run the site playbook."
    ours, heads = (f"Ray {e['ray_version']} on Python {e['node']['python']}" for e in (found, head))
    if ours.rpartition(".")[0] != heads.rpartition(".")[0] or (
        ours != heads
        and found["service"]["state"] != "active"
        and any("Version mismatch" in line for line in found["journal"][-40:])
    ):
        message = f"has {ours}, and the head has {heads}"
        return Finding(
            Code.VERSION_MISMATCH, host, message, hint, expected=heads, actual=ours, evidence=log
        )
    if found["token"] != head["token"]:
        return Finding(Code.TOKEN_MISMATCH, host, "its token is not the head's", hint, evidence=log)
    return None


def _blocked(host: str, found: Examined, head: Examined) -> Finding | None:
    for source, target in ((found, head), (head, found)):
        node = target["node"]
        names = {port: name for name, port in node["ports"].items()}
        for address, port, answer in source["knocks"]:
            # A refusal is a firewall's only if something listens behind it.
            blocked = answer == "silent" or (answer == "closed" and port in target["listening"])
            if blocked and address == node["address"]:
                way = f"from {source['node']['name']} to {node['name']} ({address})"
                return Finding(
                    Code.PORT_BLOCKED,
                    host,
                    f"port {port} ({names.get(port)}) is blocked {way}",
                    _how_to_open(source["node"], target),
                    subject=str(port),
                    expected="open",
                    actual=answer,
                )
    return None


def _how_to_open(source: Mapping[str, Any], target: Examined) -> str:
    """For the whole address, since Ray's libraries also use random ports."""
    if (manager := target.get("firewall_manager")) not in _OPENING:
        return "Open it in the firewall between them; `rayfleet check --ports` lists all."
    command = _OPENING[manager].format(source["address"])
    where = target["node"]["name"]
    return (
        f"{manager} is active on {where}: run `{command}` there, and the same for each other host."
    )
