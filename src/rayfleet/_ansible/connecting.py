"""The steps by which commands reach the heads: for a tunnel, or for one answer from each."""

import shlex
from base64 import b64decode
from dataclasses import asdict

from rayfleet._ansible import store
from rayfleet._ansible.step import HostLostError, Result, Step
from rayfleet._declare import portable
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import messages


@frozen
class WayIn:
    """How to reach one head by SSH, and what to forward from there."""

    name: str
    ssh: list[str]
    dashboard: str
    client: str | None


_WAY_IN = store.Slot[WayIn]("way-in")
_ANSWERS = store.Slot[str]("answers")
_SILENT = store.Slot[str]("silent")
_ANSWER_SECONDS = 60


def ask_head(step: Step, call: str) -> Result:
    """Delegated to each head. The call is in Base64, since Ansible would template its text."""
    try:
        answer = step.call(messages.decode(b64decode(call).decode()), _ANSWER_SECONDS)
        _ANSWERS.put(messages.encode(answer), step.host)
    except HostLostError as error:
        _SILENT.put(str(error), step.host)
    step.publish({"answers": _ANSWERS.get_all(), "silent": _SILENT.get_all()})
    return {}


def describe_head(step: Step) -> Result:
    """Delegated to each head, whose settings its connection then holds. That is not opened."""
    fleet = step.current.fleet
    settings = fleet.settings
    if not settings.has_dashboard:
        message, hint = "this cluster has no dashboard", "Put default in ray_extras."
        raise RefusalError(Finding(Code.VALUE_INVALID, fleet.head, message, hint))
    ports = fleet.nodes[step.host].ports
    relay = ports.get("relay")
    dashboard = (
        f"127.0.0.1:{relay}" if relay else f"{settings.dashboard_address}:{ports['dashboard']}"
    )
    client = f"127.0.0.1:{ports['client']}" if settings.client else None
    _WAY_IN.put(WayIn(step.host, _ssh(step, step.host), dashboard, client), step.host)
    heads = filter(None, map(_WAY_IN.get, fleet.heads))
    declared = portable.dump(fleet)
    step.publish({"heads": list(map(asdict, heads)), "auth": settings.auth, "declared": declared})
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
    return [*argv, "-oServerAliveInterval=4", "-oServerAliveCountMax=3", option("host") or head]
