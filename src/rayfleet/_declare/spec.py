"""The specs, and with them the one table of variables: name, parser and default."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Any, Literal

from rayfleet._declare import network, software
from rayfleet._declare.apps import App, parse_apps
from rayfleet._declare.labels import HOST_LABEL
from rayfleet._declare.offer import work_out
from rayfleet._declare.packages import Packages
from rayfleet._declare.resources import Quantity
from rayfleet._declare.software import HostPython, PythonArchive, PythonVersion
from rayfleet._declare.values import (
    InvalidError,
    as_bool,
    as_list,
    host_path,
    is_list,
    local_path,
    matching,
    one_of,
    set_of,
    whole_number,
)
from rayfleet._findings import Finding
from rayfleet._report import Declared

HEAD_GROUP = "ray_head"
WORKER_GROUP = "ray_worker"
LAYERED = ("ray_resources", "ray_labels", "ray_env", "ray_pip_packages")


@dataclass(frozen=True)
class Variable:
    name: str
    parse: Callable[[object], Any]
    secret: bool = False
    """Its value is never shown."""
    on_every_host: bool = False
    """For a cluster-wide one: a host that leaves it unset means the default, not "as others"."""


def _from(name: str, parse: Callable[[object], Any], **options: bool) -> dict[str, Variable]:
    return {"variable": Variable(name, parse, **options)}


def variables_of(spec: Any) -> Iterator[tuple[str, Variable]]:
    """The fields of a spec that come straight from one variable."""
    return ((f.name, f.metadata["variable"]) for f in fields(spec) if f.metadata)


_name = matching(r"[A-Za-z0-9][\w.-]{0,62}", "Use up to 63 letters, digits and . _ -.")
_account = matching(r"\w[\w.@-]{0,63}\$?", "Give the name of a user or group on the host.")
_url = matching(r"(https?|file)://\S+", "Give a URL that starts with https://, http:// or file://.")
_token = matching(r"\s*[!-~]+\s*", "Use printable ASCII with no spaces: `openssl rand -hex 32`.")
_serial = matching(r"[1-9]\d{0,5}|([1-9]\d?|100)%", "Use a number of hosts, or one like 25%.")


def _cards(value: object) -> tuple[int, ...]:
    if not is_list(value):
        hint = "List cards by index, as in [0, 1]. A number of GPUs goes in ray_resources."
        raise InvalidError("this could be a count or an index", hint)
    return set_of(whole_number(0, 255))(value)


@dataclass(frozen=True)
class Settings:
    """What holds for the whole cluster."""

    name: str = field(default="ray", metadata=_from("ray_cluster_name", _name, on_every_host=True))
    version: str = field(
        default=software.DEFAULT_RAY,
        metadata=_from("ray_version", software.parse_ray_version, on_every_host=True),
    )
    extras: tuple[str, ...] = field(
        default=("default",), metadata=_from("ray_extras", set_of(_name), on_every_host=True)
    )
    auth: bool = field(default=True, metadata=_from("ray_auth", as_bool, on_every_host=True))
    token: str | None = field(
        default=None,
        repr=False,
        metadata=_from("ray_auth_token", lambda value: _token(value).strip(), secret=True),
    )
    tls: bool = field(default=False, metadata=_from("ray_tls", as_bool, on_every_host=True))
    tls_days: int = field(default=825, metadata=_from("ray_tls_days", whole_number(1, 3650)))
    firewall: bool = field(
        default=False, metadata=_from("ray_firewall", as_bool, on_every_host=True)
    )
    firewall_allow: tuple[IPv4Network, ...] = field(
        default=(), metadata=_from("ray_firewall_allow", set_of(network.parse_network))
    )
    dashboard_host: IPv4Address = field(
        default=IPv4Address("127.0.0.1"),
        metadata=_from("ray_dashboard_host", network.parse_address),
    )
    allow_open_dashboard: bool = field(
        default=False, metadata=_from("ray_allow_open_dashboard", as_bool)
    )
    head_storage: str = field(
        default="memory", metadata=_from("ray_head_storage", one_of("memory", "disk"))
    )
    apps: Mapping[str, App] = field(
        default_factory=dict, repr=False, metadata=_from("ray_apps", parse_apps, secret=True)
    )
    serial: str = field(default="25%", metadata=_from("ray_serial", _serial))
    interrupt_jobs: bool = field(default=False, metadata=_from("ray_interrupt_jobs", as_bool))
    gather_facts: bool = field(
        default=False, metadata=_from("ray_gather_facts", as_bool, on_every_host=True)
    )
    wheelhouse: Path | None = field(default=None, metadata=_from("ray_wheelhouse", local_path))
    index_url: str | None = field(
        default=None, repr=False, metadata=_from("ray_pip_index_url", _url, secret=True)
    )
    extra_index_urls: tuple[str, ...] = field(
        default=(),
        repr=False,
        metadata=_from(
            "ray_pip_extra_index_urls", lambda value: tuple(map(_url, as_list(value))), secret=True
        ),
    )
    python_mirror: str | None = field(
        default=None, repr=False, metadata=_from("ray_python_mirror", _url, secret=True)
    )

    @property
    def has_dashboard(self) -> bool:
        """Whether Ray is installed with its dashboard, agents and metrics."""
        return not {"default", "serve", "air", "all", "llm"}.isdisjoint(self.extras)


@dataclass(frozen=True)
class NodeSpec:
    """What one host is to be. None in a map stands for a value that waits for facts."""

    name: str
    role: Literal["head", "worker"]
    ssh_address: str
    resources: Mapping[str, Quantity | None]
    labels: Mapping[str, str | None]
    env: Mapping[str, str | None] = field(repr=False)
    packages: Packages
    waits_for_facts: bool = False
    """Any value does. Such a spec can be shown, but not deployed."""
    complete: bool = True
    """False if a whole variable waits for facts, so that more may be declared than is listed."""

    node_ip: IPv4Address | IPv4Network | str | None = field(
        default=None, metadata=_from("ray_node_ip", network.parse_node_ip)
    )
    port_overrides: Mapping[str, int] = field(
        default_factory=dict, metadata=_from("ray_ports", network.parse_ports)
    )
    python: HostPython | PythonVersion | PythonArchive = field(
        default=HostPython(), metadata=_from("ray_python", software.parse_python)
    )
    users: tuple[str, ...] | None = field(
        default=None, metadata=_from("ray_users", set_of(_account))
    )
    service_groups: tuple[str, ...] = field(
        default=(), metadata=_from("ray_service_groups", set_of(_account))
    )
    writable_paths: tuple[str, ...] = field(
        default=(), metadata=_from("ray_writable_paths", set_of(host_path))
    )
    extra_path: tuple[str, ...] = field(
        default=(),
        metadata=_from("ray_extra_path", lambda value: tuple(map(host_path, as_list(value)))),
    )
    gpus: tuple[int, ...] | None = field(default=None, metadata=_from("ray_gpus", _cards))
    logical_gpus: bool = field(default=False, metadata=_from("ray_logical_gpus", as_bool))
    temp_dir: str | None = field(default=None, metadata=_from("ray_temp_dir", host_path))
    spill_dir: str | None = field(default=None, metadata=_from("ray_spill_dir", host_path))
    drain_seconds: int = field(
        default=30, metadata=_from("ray_drain_seconds", whole_number(1, 86400))
    )

    @property
    def is_head(self) -> bool:
        return self.role == "head"

    @cached_property
    def ports(self) -> dict[str, int]:
        return network.effective_ports(self.port_overrides, head=self.is_head)

    @property
    def quantities(self) -> dict[str, Quantity | None]:
        """The resources, with the GPUs that `ray_gpus` implies."""
        implied: dict[str, Quantity | None] = {} if self.gpus is None else {"GPU": len(self.gpus)}
        return implied | dict(self.resources)

    def declared(self, hardware: Mapping[str, int]) -> Declared:
        offer = work_out(self.quantities, hardware)
        return Declared(
            resources=offer.resources,
            labels=dict(sorted({**self.labels, HOST_LABEL: self.name}.items())),
            derivations=offer.derivations,
            ports=network.listening_ports(self.ports),
        )


@dataclass(frozen=True)
class Fleet:
    """A declared cluster. It can be acted on only if no finding is an error."""

    settings: Settings
    head: str
    nodes: Mapping[str, NodeSpec]
    """The head first. A role that runs alone declares only its own hosts."""
    members: tuple[str, ...]
    """Every host of the cluster, declared here or not."""
    findings: tuple[Finding, ...]


VARIABLES = frozenset(
    {*LAYERED, *(variable.name for s in (Settings, NodeSpec) for _, variable in variables_of(s))}
)
