"""The files that make a host a node."""

import json
from dataclasses import asdict

from rayfleet._plan import command, layout, templates
from rayfleet._plan.entries import Entry, secret
from rayfleet._plan.observed import Record, scratch_folders
from rayfleet._plan.placement import Placement
from rayfleet._plan.preflight import MATCH_LEVEL


def record_of(placed: Placement, head_ip: str, head_port: int) -> Record:
    node, settings = placed.node, placed.settings
    return Record(
        cluster=settings.name,
        name=node.name,
        role=node.role,
        address=placed.address,
        head_ip=head_ip,
        head_port=head_port,
        version=settings.version,
        python=placed.python.version,
        auth=settings.auth,
        tls=settings.tls,
        storage=settings.head_storage,
        ports=node.ports,
        temp_dir=f"{layout.scratch(node.temp_dir)}/tmp" if node.temp_dir else None,
        spill_dir=f"{layout.scratch(node.spill_dir)}/spill" if node.spill_dir else None,
        drain_seconds=node.drain_seconds,
    )


def start_arguments(placed: Placement, head: Record) -> list[str]:
    node = placed.node
    return [
        *command.place_arguments(node, placed.settings, placed.address, _address(head)),
        *command.offer_arguments(node.name, placed.resources, placed.labels, node.ports),
    ]


def unit_variables(placed: Placement) -> dict[str, object]:
    """What the units of the node and of its apps have in common."""
    mounts = [*scratch_folders(placed.node), *placed.node.writable_paths]
    return {"node": placed.node, "settings": placed.settings, "mounts": mounts}


def node_entries(placed: Placement, head: Record, env: str) -> list[Entry]:
    node, settings = placed.node, placed.settings
    record = record_of(placed, head.head_ip, head.head_port)
    client = command.client_environment(settings, _address(head))
    if node.env.get(MATCH_LEVEL) == "minor":
        client[MATCH_LEVEL] = "minor"
    unit = templates.render(
        "ray.service",
        **unit_variables(placed),
        env=env,
        working_dir=layout.HOME,
        arguments=start_arguments(placed, head),
        environment=command.service_environment(node, settings, env),
    )
    absent = [*[layout.TOKEN] * (not settings.auth), *[f"{layout.ETC}/tls"] * (not settings.tls)]
    return [
        *(Entry(path, "folder", mode=0o755) for path in (layout.ETC, f"{layout.OPT}/libexec")),
        *(_service_folder(path, 0o750) for path in (layout.HOME, *scratch_folders(node))),
        # A writable path that exists is the user's, and keeps its owner and mode.
        *(_service_folder(p, 0o2775) for p in node.writable_paths if p not in placed.host.files),
        *(
            Entry(f"{layout.OPT}/libexec/{name}", content=templates.static(name))
            for name in ("housekeeping.py", "supervisor.py")
        ),
        Entry(layout.RAY_RUN, content=templates.static("ray-run"), mode=0o755),
        Entry(layout.RECORD, content=json.dumps(asdict(record), indent=2) + "\n"),
        Entry(layout.CLIENT_ENV, content="".join(f"{k}={v}\n" for k, v in client.items())),
        secret(layout.SERVICE_ENV, templates.environment_file(node.env)),
        *(Entry(path, "absent") for path in absent),
        Entry(layout.CURRENT, "link", target=env),
        Entry(layout.UNIT, content=unit),
    ]


def _service_folder(path: str, mode: int) -> Entry:
    return Entry(path, "folder", mode=mode, owner="ray", group="ray")


def _address(head: Record) -> str:
    return f"{head.head_ip}:{head.head_port}"
