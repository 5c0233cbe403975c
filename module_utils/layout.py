"""Where things live on a host. The controller, the modules and the supervisor share this file."""

from __future__ import annotations

UNITS = "/etc/systemd/system"
SERVICE = "ray.service"
FIREWALL_SERVICE = "ray-firewall.service"
UNIT = f"{UNITS}/{SERVICE}"
FIREWALL_UNIT = f"{UNITS}/{FIREWALL_SERVICE}"
FIREWALL_DROPIN = f"{UNIT}.d/rayfleet-firewall.conf"
RAY_RUN = "/usr/local/bin/ray-run"

ETC = "/etc/ray"
RECORD = f"{ETC}/node.json"
CLIENT_ENV = f"{ETC}/client.env"
SERVICE_ENV = f"{ETC}/service.env"
CHECKS = f"{ETC}/checks.json"
HOLD = f"{ETC}/hold.json"
APPS = f"{ETC}/apps"
RULES = f"{ETC}/firewall.nft"
TOKEN = f"{ETC}/token"
# A key and its certificate share a file, so that both are replaced in one step.
NODE_PEM = f"{ETC}/tls/node.pem"
CA_PEM = f"{ETC}/tls/ca.pem"
NEXT_KEY = f"{ETC}/next-key.json"

# On the head only.
AUTHORITY = f"{ETC}/ca/authority.pem"
ISSUED = f"{ETC}/ca/issued"
LOCK = f"{ETC}/lock.json"
PEERS = f"{ETC}/peers.json"
UNDERWAY = f"{ETC}/rollout.json"

OPT = "/opt/ray"
CURRENT = f"{OPT}/current"
ENVS = f"{OPT}/envs"
WHEELS = f"{OPT}/wheels"
PYTHONS = f"{OPT}/pythons"
WORKBENCH = f"{OPT}/scratch/rayfleet"
LIBEXEC = f"{OPT}/libexec"
SUPERVISOR_FILES = ("checks.py", "housekeeping.py", "layout.py", "steward.py", "supervisor.py")
PROFILING_HOOK = "rayfleet-profiling.pth"  # among an environment's packages
MADE = f"{OPT}/made.json"
UNDO = f"{OPT}/undo.json"

HOME = "/var/lib/ray"
TEMP = f"{HOME}/tmp"
GCS = f"{HOME}/gcs"
BOOTSTRAP = f"{HOME}/ray_bootstrap_config.yaml"
CACHES = (f"{HOME}/.cache", f"{HOME}/.ray")

RUN = "/run/ray"
STARTED = f"{RUN}/started.json"
RESIZE = f"{RUN}/resize.json"
FAILURES = f"{RUN}/failures"
RUN_LOCK = "/run/rayfleet.lock"

# What the service reads as it starts, with the words for one that has changed since.
INPUTS = {
    CLIENT_ENV: "the way to the head",
    SERVICE_ENV: "ray_env",
    TOKEN: "the token",
    NODE_PEM: "the certificate",
    CA_PEM: "the certificate authority",
}
# The namespace, in the head's key-value store, where each supervisor leaves a note on its node.
NOTES = "rayfleet"
# The firewall drops datagrams to here, so sending one tells any user whether its rules are loaded.
CANARY = ("127.0.0.86", 9)
ROOM_TO_RUN = 256 << 20


def app_service(name: str) -> str:
    return f"ray-app-{name}.service"


def app_name(service: str) -> str:
    return service.removeprefix("ray-app-").removesuffix(".service")


def app_env(name: str) -> str:
    return f"{APPS}/{name}.env"


def marker(shared_path: str, cluster: str) -> str:
    return f"{shared_path}/.rayfleet.{cluster}"


def scratch(folder: str) -> str:
    """Our folder inside a user's."""
    return f"{folder.rstrip('/')}/rayfleet"


def own_scratch(folder: str, host: str, cluster: str) -> str:
    """One host's part of that, since hosts may share the user's folder."""
    return f"{scratch(folder)}/{host}.{cluster}"
