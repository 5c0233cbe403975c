"""What the inventory declares. The catalog says which variable fills which field."""

from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Any, Literal

from packaging.version import Version

from rayfleet._declare import network, software
from rayfleet._declare.apps import App
from rayfleet._declare.checks import Check
from rayfleet._declare.files import Source
from rayfleet._declare.gateway import Key, Pem
from rayfleet._declare.labels import HOST_LABEL
from rayfleet._declare.offer import work_out
from rayfleet._declare.packages import Packages
from rayfleet._declare.resources import Quantity
from rayfleet._declare.software import HostPython, PythonArchive, PythonVersion
from rayfleet._findings import Finding
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.editions import DEFAULT
from rayfleet._host.wire.records import REPLICATED
from rayfleet._report import Declared

HEAD_GROUP = "ray_head"
WORKER_GROUP = "ray_worker"


@frozen
class Settings:
    """What holds for the whole cluster."""

    name: str = "ray"
    version: str = software.DEFAULT_RAY
    extras: tuple[str, ...] = ("default",)
    auth: bool = True
    token: str | None = field(default=None, repr=False)
    tls: bool = False
    tls_days: int = 825
    firewall: bool = False
    firewall_allow: tuple[IPv4Network, ...] = ()
    dashboard_host: IPv4Address = network.LOOPBACK
    allow_open_dashboard: bool = False
    client: bool = True
    profiling: bool = False
    shared_paths: tuple[str, ...] = ()
    head_storage: str = "disk"
    """With several heads it is REPLICATED, whatever the variable says."""
    names_storage: bool = False
    """Whether the inventory sets that variable, and does not leave it to the default."""
    apps: Mapping[str, App] = field(default_factory=dict, repr=False)
    serve_host: IPv4Address = network.LOOPBACK
    serve_allow: tuple[IPv4Network, ...] = ()
    serve_http_options: Mapping[str, Any] = field(default_factory=dict)
    gateway: bool = False
    gateway_keys: Mapping[str, Key] = field(default_factory=dict, repr=False)
    gateway_rights: str = ""
    """A name for the keys and for what each may reach, from which no key can be worked out."""
    gateway_address: IPv4Address | None = None
    gateway_certificate: Mapping[str, Pem] | None = field(default=None, repr=False)
    adds_serve: bool = False
    """The extra `serve` is among the extras for the sake of an app, and was not asked for."""
    notify: tuple[str, ...] = field(default=(), repr=False)
    heartbeat_url: str | None = field(default=None, repr=False)
    serial: str = "25%"
    protect_work: bool = True
    interrupt_jobs: bool = False
    accept_loss: bool = False
    gather_facts: bool = False
    wheelhouse: Path | None = None
    index_url: str | None = field(default=None, repr=False)
    extra_index_urls: tuple[str, ...] = field(default=(), repr=False)
    python_mirror: str | None = field(default=None, repr=False)
    conda_channel: str = field(default="https://conda.anaconda.org/conda-forge", repr=False)

    @property
    def failover(self) -> bool:
        return self.head_storage == REPLICATED

    @property
    def is_watched(self) -> bool:
        """Whether the heads compare the cluster with the inventory by themselves."""
        return bool(self.notify or self.heartbeat_url or self.gateway)

    @property
    def head_packages(self) -> tuple[str, ...]:
        """Those that the watcher needs, and the gateway's certificate."""
        needed = {"apprise": self.notify, "cryptography": self.gateway, "jinja2": self.is_watched}
        return tuple(package for package, is_needed in needed.items() if is_needed)

    @property
    def serves(self) -> bool:
        return any(app.serve for app in self.apps.values())

    @property
    def closes_proxies(self) -> bool:
        """Whether Serve's proxies are closed to strangers, who must go through the gateway."""
        return self.gateway and self.serves

    @property
    def metrics_need_the_token(self) -> bool:
        return self.auth and not self.has_ray_before("2.61.0")

    @property
    def dashboard_address(self) -> str:
        """Where a head reaches its own dashboard."""
        return "127.0.0.1" if self.dashboard_host.is_unspecified else str(self.dashboard_host)

    def has_ray_before(self, version: str) -> bool:
        return Version(self.version) < Version(version)

    @property
    def has_dashboard(self) -> bool:
        """Whether Ray is installed with its dashboard, agents and metrics."""
        return software.brings_dashboard(self.extras)


@frozen
class NodeSpec:
    """What one host is to be. None in a map stands for a value that waits for facts."""

    name: str
    role: Literal["head", "worker"]
    ssh_address: str
    resources: Mapping[str, Quantity | None]
    labels: Mapping[str, str | None]
    env: Mapping[str, str | None] = field(repr=False)
    packages: Packages
    environments: Mapping[str, Packages] = field(default_factory=dict)
    """The named ones."""
    waits_for_facts: bool = False
    """Any value does. Such a spec can be shown, but not deployed."""
    complete: bool = True
    """False if a whole variable waits for facts, so that more may be declared than is listed."""

    node_ip: IPv4Address | IPv4Network | str | None = None
    port_overrides: Mapping[str, int] = field(default_factory=dict)
    python: HostPython | PythonVersion | PythonArchive = field(default=HostPython())
    users: tuple[str, ...] | None = None
    service_groups: tuple[str, ...] = ()
    writable_paths: tuple[str, ...] = ()
    extra_path: tuple[str, ...] = ()
    system_packages: tuple[str, ...] = ()
    uid: int | None = None
    gpus: tuple[int | str, ...] | None = None
    """Cards by index, and MIG slices by UUID."""
    logical_gpus: bool = False
    temp_dir: str | None = None
    spill_dir: str | None = None
    drain_seconds: int = 30
    hold: str | None = None
    optional: bool = False
    checks: Mapping[str, Check] = field(default_factory=dict, repr=False)
    files: Mapping[str, Source | None] = field(default_factory=dict)
    failover: bool = False
    """Its cluster has several heads."""
    serves: bool = False
    """Its cluster has a Serve app."""
    gateway: bool = False
    """Its cluster has the gateway."""

    @property
    def is_head(self) -> bool:
        return self.role == "head"

    @property
    def is_sole_head(self) -> bool:
        """Then its node holds the GCS. One of several heads has a worker's node."""
        return self.is_head and not self.failover

    @cached_property
    def ports(self) -> dict[str, int]:
        return network.effective_ports(
            self.port_overrides,
            head=self.is_head,
            failover=self.failover,
            serve=self.serves,
            files=bool(self.files),
            gateway=self.gateway,
        )

    @property
    def every_environment(self) -> dict[str, Packages]:
        return {DEFAULT: self.packages, **self.environments}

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


@frozen
class Fleet:
    """A declared cluster. It can be acted on only if no finding is an error."""

    settings: Settings
    head: str
    """The one that this run talks to. Of several, that is the leader if it answers."""
    nodes: Mapping[str, NodeSpec]
    """The heads first. A role that runs alone declares only its own hosts."""
    members: tuple[str, ...]
    """Every host of the cluster, declared here or not."""
    findings: tuple[Finding, ...]
    heads: tuple[str, ...] = ()

    @property
    def majority(self) -> int:
        return len(self.heads) // 2 + 1

    def node(self, name: str) -> NodeSpec:
        """A host's spec. A head that the role for workers has not declared gets a blank one."""
        return self.nodes.get(name) or NodeSpec(name, "head", name, {}, {}, {}, Packages())
