"""What older Rays leave open, although the token is on."""

from collections.abc import Iterator

from rayfleet._declare.software import brings_serve
from rayfleet._declare.spec import Settings
from rayfleet._findings import Code, Finding


def agent_takes_any_job(settings: Settings) -> bool:
    return settings.auth and settings.has_dashboard and settings.has_ray_before("2.54.0")


def check_exposure(settings: Settings) -> Iterator[Finding]:
    ray = f"Ray {settings.version}"
    if agent_takes_any_job(settings) and not settings.firewall:
        message = f"{ray} runs any job that is sent to a node's agent_http port, with no token"
        hint = "Use Ray 2.54 or later, or close the port with `ray_firewall: true`."
        yield Finding(Code.PORT_OPEN, None, message, hint, "warning")
    is_affected = settings.has_ray_before("2.58.0") and not settings.has_ray_before("2.54.0")
    if is_affected and (settings.auth or settings.tls) and brings_serve(settings.extras):
        message = f"in {ray}, each Serve replica takes calls on a random port with no token or TLS"
        hint = "Use Ray 2.58 or later, or let only the cluster's hosts reach each other."
        yield Finding(Code.PORT_OPEN, None, message, hint, "warning")
