"""The step that tells `rayfleet connect` how Ansible would reach the head."""

import shlex

from rayfleet._ansible.step import Result, Step
from rayfleet._findings import Code, Finding, RefusalError


def describe_head(step: Step) -> Result:
    """Delegated to the head, so that its connection holds the head's settings. It is not opened."""
    fleet = step.current.fleet
    settings = fleet.settings
    if not settings.has_dashboard:
        message, hint = "this cluster has no dashboard", "Put default in ray_extras."
        raise RefusalError(Finding(Code.VALUE_INVALID, fleet.head, message, hint))
    host = "127.0.0.1" if settings.dashboard_host.is_unspecified else settings.dashboard_host
    step.publish(
        {
            "head": fleet.head,
            "ssh": _ssh(step, fleet.head),
            "dashboard": f"{host}:{fleet.nodes[fleet.head].ports['dashboard']}",
            "client": f"127.0.0.1:{fleet.nodes[fleet.head].ports['client']}"
            if settings.client
            else None,
            "auth": settings.auth,
        }
    )
    return {}


def _ssh(step: Step, head: str) -> list[str]:
    if step._connection.transport != "ssh":
        message = f"is reached by {step._connection.transport}, and a tunnel needs ssh"
        hint = "Run the command on the head with ray-run."
        raise RefusalError(Finding(Code.VALUE_INVALID, head, message, hint))
    option = step._connection.get_option
    # ssh keeps the first value of an option. A shared connection would outlive the tunnel.
    argv = [option("ssh_executable"), "-oControlMaster=no", "-oControlPath=none"]
    for flag, name in (("-p", "port"), ("-l", "remote_user"), ("-i", "private_key_file")):
        argv += [flag, str(option(name))] if option(name) else []
    argv.append(f"-oConnectTimeout={option('timeout')}")
    if option("host_key_checking") is False:
        argv.append("-oStrictHostKeyChecking=no")
    for name in ("ssh_args", "ssh_common_args", "ssh_extra_args"):
        argv += shlex.split(option(name) or "")
    return [*argv, option("host") or head]
