"""The units that keep `ray_apps` running on the head."""

from dataclasses import dataclass, field

from rayfleet import _digest
from rayfleet._declare.apps import App
from rayfleet._plan import command, layout, templates
from rayfleet._plan.entries import Entry, differing, secret
from rayfleet._plan.files import unit_variables
from rayfleet._plan.placement import Placement


@dataclass
class AppPlan:
    entries: list[Entry] = field(default_factory=list)
    restart: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)


def plan_apps(placed: Placement) -> AppPlan:
    host, plan = placed.host, AppPlan()
    apps = placed.settings.apps if placed.node.is_head else {}
    for name, app in sorted(apps.items()):
        service = layout.app_service(name)
        env = templates.environment_file(app.env)
        # The running process carries this, so a restart that a killed run still owes is seen.
        revision = _digest.short(_unit(placed, name, app, ""), env)
        changed = differing(
            [
                secret(_env_file(name), env),
                Entry(f"{layout.UNITS}/{service}", content=_unit(placed, name, app, revision)),
            ],
            host,
        )
        plan.entries += changed
        unit = host.unit(service)
        stale = unit.active and unit.revision != revision
        if changed or stale or not unit.enabled or unit.stopped:
            plan.restart.append(service)
    for service in host.apps:
        name = service.removeprefix("ray-app-").removesuffix(".service")
        if name not in apps:
            plan.remove.append(service)
            plan.entries += [
                Entry(p, "absent") for p in (_env_file(name), f"{layout.UNITS}/{service}")
            ]
    return plan


def _env_file(name: str) -> str:
    return f"{layout.ETC}/apps/{name}.env"


def _unit(placed: Placement, name: str, app: App, revision: str) -> str:
    return templates.render(
        "ray-app.service",
        **unit_variables(placed),
        name=name,
        app=app,
        revision=revision,
        working_dir=app.working_dir or layout.HOME,
        path=command.search_path(placed.node, layout.CURRENT),
    )
