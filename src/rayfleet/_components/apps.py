"""The units that keep `ray_apps` running on the head."""

from collections.abc import Iterator

from rayfleet import _digest
from rayfleet import _layout as layout
from rayfleet._declare.apps import App
from rayfleet._plan import command, templates
from rayfleet._plan.entries import Entry, differing, secret
from rayfleet._plan.files import unit_variables
from rayfleet._plan.placement import Placement
from rayfleet._rollout.actions import Disable, Enable, Write
from rayfleet._rollout.values import Change, Stage


def changes(placed: Placement) -> Iterator[Change]:
    host = placed.host
    apps = placed.settings.apps if placed.node.is_head else {}
    for service in host.apps:
        if (name := layout.app_name(service)) not in apps:
            gone = [Entry(p, "absent") for p in (layout.app_env(name), f"{layout.UNITS}/{service}")]
            yield Change(host.name, f"remove the app {name}", [Disable([service]), Write(gone)])
    for name, app in sorted(apps.items()):
        service, env = layout.app_service(name), templates.environment_file(app.env)
        # The running process carries this, so a restart that a killed run still owes is seen.
        revision = _digest.short(_unit(placed, name, app, ""), env)
        entries = [
            secret(layout.app_env(name), env),
            Entry(f"{layout.UNITS}/{service}", content=_unit(placed, name, app, revision)),
        ]
        changed, unit = differing(entries, host), host.unit(service)
        if changed:
            yield Change(host.name, "", [Write(changed)])
        if (
            changed
            or unit.stopped
            or not unit.enabled
            or (unit.active and unit.revision != revision)
        ):
            start = Enable([service], "restart", wait=False)  # whether it is up, verifying says
            yield Change(host.name, f"start the app {name} afresh", [start], Stage.FOLLOW)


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
