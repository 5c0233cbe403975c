"""The units that keep `ray_apps` running on the head, or on whichever of several leads."""

import json
from collections.abc import Iterator
from typing import Any

from rayfleet import _digest
from rayfleet import _layout as layout
from rayfleet._components import copies
from rayfleet._declare.apps import App
from rayfleet._findings import Code, Finding
from rayfleet._plan import command, stored, templates
from rayfleet._plan.entries import Entry, differing, secret
from rayfleet._plan.files import unit_variables
from rayfleet._plan.observed import Host
from rayfleet._plan.placement import Placement
from rayfleet._rollout.actions import Action, Disable, Enable, RetireApp, Write
from rayfleet._rollout.values import Change, Stage


def check(placed: Placement) -> Iterator[Finding]:
    for name, app in placed.settings.apps.items():
        if app.schedule in placed.host.bad_schedules:
            message = f"ray_apps: {name}: systemd cannot read the schedule {app.schedule!r}"
            hint = "Try it with `systemd-analyze calendar`; see `man systemd.time`."
            yield Finding(Code.VALUE_INVALID, placed.name, message, hint, subject=name)


def changes(placed: Placement) -> Iterator[Change]:
    host = placed.host
    apps = placed.settings.apps if placed.node.is_head else {}
    for name in sorted({*map(layout.app_name, host.apps)} - apps.keys()):
        stage = Stage.APPS if host.has_ours(layout.app_spec(name)) else Stage.SWITCH
        yield Change(host.name, f"remove the app {name}", _removal(placed, name), stage)
    scripts = [
        Entry(f"{layout.LIBEXEC}/{file}", content=templates.static(file))
        for file in layout.APP_FILES
    ]
    scripts += [Entry(layout.COPIES, "reserved")]
    scripts += [Entry(layout.SERVE, content=stored.to_json())] * placed.settings.adds_serve
    if any(app.version for app in apps.values()) and (changed := differing(scripts, host)):
        yield Change(host.name, "update what launches apps", [Write(changed)])
    for name, app in sorted(apps.items()):
        yield from _of_app(placed, name, app)


def _removal(placed: Placement, name: str) -> list[Action]:
    """The service's file goes last, since a later run knows the app by it."""
    units = [layout.app_timer(name), layout.app_service(name)]
    paths = (layout.app_env(name), layout.app_spec(name), *map(_path, units))
    is_retired = placed.node.is_head and placed.host.has_ours(layout.app_spec(name))
    gone = Write([Entry(path, "absent") for path in paths])
    return [Disable(units), *[RetireApp(name)] * is_retired, gone]


def _of_app(placed: Placement, name: str, app: App) -> Iterator[Change]:
    host, service, timer = placed.host, layout.app_service(name), layout.app_timer(name)
    env, spec = templates.environment_file(app.env), _spec(placed, name, app)
    # The running process carries this, so a restart that a killed run still owes is seen.
    revision = _digest.short(_unit(placed, name, app, ""), env, *filter(None, [spec]))
    entries = [
        secret(layout.app_env(name), env),
        secret(layout.app_spec(name), spec) if spec else Entry(layout.app_spec(name), "absent"),
        Entry(_path(service), content=_unit(placed, name, app, revision)),
        Entry(_path(timer), content=_render(placed, "timer", name=name, app=app))
        if app.schedule
        else Entry(_path(timer), "absent"),
    ]
    changed = differing(entries, host)
    unit = host.unit(timer if app.schedule else service)
    is_due_here = not placed.node.failover or layout.LEADING in host.files
    is_stale = unit.active and not app.schedule and unit.revision != revision
    if not (changed or is_stale or not unit.enabled or (unit.stopped and is_due_here)):
        return
    update = [*_parting(placed, name, app), *[Write(changed)] * bool(changed)]
    # Whether it is up, verifying says. A Serve app's unit is active once it has begun to tell.
    start = Enable([timer if app.schedule else service], "restart", wait=bool(app.serve))
    if app.is_bare:
        yield Change(host.name, "", update)
        yield Change(host.name, f"start the app {name} afresh", [start], Stage.FOLLOW)
    else:
        reason = f"deploy the app {name}, version {app.version}"
        yield Change(host.name, reason, [*update, start], Stage.APPS)


def _parting(placed: Placement, name: str, app: App) -> list[Action]:
    """What an app that was of another kind leaves behind, or one that other units wanted."""
    host, service = placed.host, layout.app_service(name)
    if not (unit := host.text(_path(service))):
        return []
    was_serve = "launcher.py" in unit and "Type=notify" in unit
    is_alike = (
        _has_timer(host, name) == bool(app.schedule)
        and was_serve == bool(app.serve)
        and (layout.LEADER_TARGET in unit) == placed.node.failover
    )
    retire = [RetireApp(name)] * (was_serve and not app.serve)
    return [] if is_alike else [Disable([layout.app_timer(name), service]), *retire]


def _has_timer(host: Host, name: str) -> bool:
    return host.has_ours(_path(layout.app_timer(name)))


def _path(unit: str) -> str:
    return f"{layout.UNITS}/{unit}"


def _spec(placed: Placement, name: str, app: App) -> str | None:
    """What the launcher goes by."""
    if app.is_bare:
        return None
    source, env = copies.of_source(name, app), copies.of_env(name, app)
    return stored.to_json(
        version=app.version,
        copies=list(filter(None, (source, env))),
        source=source and layout.copy(source),
        working_dir=app.working_dir,
        command=app.command,
        schedule=app.schedule,
        serve=app.serve and _serving(placed, name, app),
    )


def _serving(placed: Placement, name: str, app: App) -> dict[str, Any]:
    assert app.serve
    runtime_env, ports = dict(app.serve["runtime_env"]), placed.node.ports
    if source := copies.of_source(name, app):
        runtime_env["working_dir"] = f"local://{layout.copy(source)}"
    if env := copies.of_env(name, app):
        variables = runtime_env.get("env_vars") or {}
        path = ":".join(filter(None, (layout.copy(env), variables.get("PYTHONPATH"))))
        runtime_env["env_vars"] = {**variables, "PYTHONPATH": path}
    return {
        "config": {**app.serve, "name": name, "runtime_env": runtime_env},
        "http_options": {"host": str(placed.settings.serve_host), "port": ports["serve_http"]},
        "grpc_options": {"port": ports["serve_grpc"]},
        "dashboard": f"http://{placed.settings.dashboard_address}:{ports['dashboard']}",
        "timeout": app.timeout,
    }


def _unit(placed: Placement, name: str, app: App, revision: str) -> str:
    launch = ("python", f"{layout.LIBEXEC}/launcher.py", name)
    return _render(
        placed,
        "service",
        name=name,
        app=app,
        command=app.command if app.is_bare else launch,
        revision=revision,
        # By this the job is known for an app's from any host.
        job=json.dumps({"metadata": {layout.APP_MARK: name}}) if placed.node.failover else None,
        working_dir=app.working_dir or layout.HOME,
        path=command.search_path(placed.node, layout.CURRENT),
    )


def _render(placed: Placement, kind: str, **variables: object) -> str:
    return templates.render(f"ray-app.{kind}", **unit_variables(placed), **variables)
