"""One host's actions, each with its reason."""

from dataclasses import dataclass, field
from typing import Self

from rayfleet._packages.lock import Lock
from rayfleet._plan import layout
from rayfleet._plan.apps import AppPlan, plan_apps
from rayfleet._plan.credentials import Credentials, is_guarded
from rayfleet._plan.entries import Entry, differing
from rayfleet._plan.files import node_entries, start_arguments
from rayfleet._plan.firewall import Firewall, FirewallPlan
from rayfleet._plan.install import Install, environment_fault
from rayfleet._plan.observed import Host, Record
from rayfleet._plan.placement import Placement


@dataclass(frozen=True)
class WindDown:
    """What there is to stop on a host, should the cluster go down."""

    apps: list[str]
    node: bool

    @classmethod
    def of(cls, host: Host) -> Self:
        running = [app for app in host.apps if not host.unit(app).stopped]
        return cls(running, node=host.has_our_service and not host.unit().stopped)


@dataclass
class HostPlan:
    """What the tasks of `roles/ray_node` act on. With no reasons, there is nothing to do."""

    name: str
    role: str
    address: str
    env: str
    running: bool
    installed: bool
    wind_down: WindDown
    reload: bool
    """systemd has not read a unit file or a drop-in as it is now."""
    reasons: list[str] = field(default_factory=list)
    diff: list[dict[str, str]] = field(default_factory=list)

    account: bool = False
    members: list[list[str]] = field(default_factory=list)
    """Arguments for gpasswd, such as ["--add", "alice"]."""
    builds: bool = False
    install: Install | None = None
    needs_token: bool = False
    token: str | None = field(default=None, repr=False)
    certificate_days: int | None = None
    firewall: FirewallPlan | None = None
    entries: list[Entry] = field(default_factory=list)
    apps: AppPlan = field(default_factory=AppPlan)
    enable: bool = False
    restart: bool = False
    in_batch: bool = False
    """Its files and its restart wait for its turn."""

    @property
    def env_path(self) -> str:
        return f"{layout.OPT}/envs/{self.env}"

    def restart_since(self, cause: str) -> None:
        if not self.restart:
            self.restart = True
            self.reasons.append(f"{'restart' if self.running else 'start'} Ray: {cause}")


def plan_host(
    placed: Placement, head: Record, lock: Lock, credentials: Credentials, firewall: Firewall
) -> HostPlan:
    host = placed.host
    plan = HostPlan(
        name=placed.name,
        role=placed.node.role,
        address=placed.address,
        env=placed.env_name(lock),
        running=host.unit().active,
        installed=host.unit().installed,
        wind_down=WindDown.of(host),
        reload=host.unit().needs_reload,
    )
    _plan_accounts(plan, placed)
    if fault := environment_fault(placed, plan.env, lock.sets[placed.need]):
        plan.builds = True
        plan.reasons.append(fault)
    renewed = _plan_credentials(plan, placed, credentials)

    entries = node_entries(placed, head, plan.env_path)
    plan.apps, plan.firewall = plan_apps(placed), firewall.plan(placed)
    plan.entries = differing(entries, host) + plan.apps.entries
    if plan.entries:
        plan.reasons.append(f"update {', '.join(entry.path for entry in plan.entries)}")
    if plan.firewall:
        plan.reasons.append(f"{plan.firewall.action} the firewall rules")
    shown = [*plan.entries, *(plan.firewall.entries if plan.firewall else ())]
    plan.diff = [entry.diff(host) for entry in shown]

    if cause := _restart_cause(plan, placed, head, entries, renewed):
        plan.restart_since(cause)
    elif not host.unit().enabled or plan.reload:
        plan.enable = True
        plan.reasons.append("have systemd reload ray.service, and start it at boot")
    plan.reasons += [f"start {service} afresh" for service in plan.apps.restart]
    plan.reasons += [f"remove {service}" for service in plan.apps.remove]
    return plan


def _plan_accounts(plan: HostPlan, placed: Placement) -> None:
    accounts, declared = placed.host.accounts, placed.node.users
    if accounts.service_uid is None or accounts.members is None:
        plan.account = True
        plan.reasons.append("create the user and group ray")
    members = set(accounts.members or ())
    # By default the SSH user is added and nobody is removed, since colleagues log in as others.
    wanted = {*members, accounts.ssh_user or "root"} if declared is None else set(declared)
    for user in sorted(wanted - members - {"root", "ray", *accounts.missing_users}):
        plan.members.append(["--add", user])
        plan.reasons.append(f"let {user} run jobs")
    for user in sorted(members - wanted - {"ray"}):
        plan.members.append(["--delete", user])
        plan.reasons.append(f"stop {user} from running jobs: not in ray_users")


def _plan_credentials(plan: HostPlan, placed: Placement, credentials: Credentials) -> set[str]:
    """Returns the files whose content will be new."""
    renewed = set()
    if placed.settings.auth:
        if credentials.token_differs(placed.host):
            renewed.add(layout.TOKEN)
        if renewed or not is_guarded(placed.host, layout.TOKEN):
            plan.needs_token, plan.token = True, credentials.token
            plan.reasons.append("write the token")
    if placed.settings.tls and (fault := credentials.certificate_fault(placed)):
        renewed.add(layout.NODE_PEM)
        plan.certificate_days = placed.settings.tls_days
        plan.reasons.append(f"issue a certificate: {fault}")
    return renewed


def _restart_cause(
    plan: HostPlan, placed: Placement, head: Record, entries: list[Entry], renewed: set[str]
) -> str | None:
    """Judged by what the service was started with, so that no owed restart is forgotten."""
    host, unit = placed.host, placed.host.unit()
    if not unit.active:
        return "it is not running"
    planned = {entry.path: entry.checksum for entry in entries}
    changed = [
        words
        for path, words in layout.INPUTS.items()
        if path in renewed or host.started_with.get(path) != planned.get(path, host.checksum(path))
    ]
    if plan.builds or host.running_env not in (plan.env, None):
        changed.insert(0, "the packages")
    if changed:
        return f"{', '.join(changed)} changed"
    arguments = start_arguments(placed, head)
    if not unit.command_dropins and list(unit.command[-len(arguments) :]) != arguments:
        return "it was started with other arguments"
    return None
