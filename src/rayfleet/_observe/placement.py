"""A spec set on its real host: with an address, a Python and final numbers."""

import re
from collections.abc import Mapping
from functools import cached_property

from rayfleet import _digest
from rayfleet._declare.labels import HOST_LABEL
from rayfleet._declare.offer import HARDWARE_LABELS, Offer, hardware_from_labels, work_out
from rayfleet._declare.software import HostPython
from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.records import Record, flags_in
from rayfleet._observe import command
from rayfleet._observe.host import Host
from rayfleet._packages.lock import Need, Versions
from rayfleet._packages.platform import MACHINES, OLDEST_GLIBC, Platform
from rayfleet._packages.pythons import Build
from rayfleet._packages.supply import Supply

_MODEL_LABEL = "rayfleet/gpu-model"
_HIDDEN_FROM_SERVICE = ("/tmp/", "/var/tmp/")


@frozen
class Python:
    path: str
    version: str
    build: Build | None = None
    """Set if we put it there."""

    @property
    def minor(self) -> str:
        return self.version.rpartition(".")[0]


def python_for(node: NodeSpec, host: Host, supply: Supply) -> Python:
    if not isinstance(node.python, HostPython):
        machine = host.hardware.machine
        build = supply.python(node.python, machine, node.name)
        if build.machine != machine:
            message = f"its ray_python archive is built for {build.machine}, not {machine}"
            hint = "Give each group of hosts an archive for its own architecture."
            raise RefusalError(Finding(Code.PYTHON_UNUSABLE, node.name, message, hint))
        return Python(f"{layout.PYTHONS}/{build.name}/{build.executable}", build.version, build)
    if not host.python or host.python.path.startswith(_HIDDEN_FROM_SERVICE):
        message = f"has no {node.python.command} that a service could run"
        hint = 'Set ray_python to its path, or to a version such as "3.12" to have it put there.'
        raise RefusalError(Finding(Code.PYTHON_UNUSABLE, node.name, message, hint))
    return Python(host.python.path, host.python.version)


def platform_of(host: Host, python: Python) -> Platform:
    machine, glibc = host.hardware.machine, re.match(r"glibc 2\.(\d+)", host.hardware.libc or "")
    if machine not in MACHINES or not glibc or int(glibc[1]) < OLDEST_GLIBC:
        message = f"Ray has no wheel for {machine} with {host.hardware.libc or 'no glibc'}"
        hint = f"Use hosts with glibc, on {' or '.join(MACHINES)}."
        raise RefusalError(Finding(Code.PYTHON_UNUSABLE, host.name, message, hint))
    return Platform(machine, int(glibc[1]), python.minor)


@frozen
class Placement:
    node: NodeSpec
    settings: Settings
    host: Host
    address: str
    python: Python
    platform: Platform

    @property
    def name(self) -> str:
        return self.node.name

    @cached_property
    def needs(self) -> list[Need]:
        """One for each environment, the default first."""
        return Need.all_of(self.node, self.settings, self.platform)

    def contents_name(self, versions: Versions, builds: Mapping[str, str]) -> str:
        """A name for an environment of these packages, after all that it is made of."""
        fingerprints = sorted(builds[name] for name in builds if name in versions)
        digest = _digest.short(self.python.path, versions, fingerprints)
        return f"{env_prefix(self.settings.version, self.python.version)}{digest}"

    @cached_property
    def cards(self) -> dict[int | str, str]:
        """The GPUs that Ray may use: those that are present, or if that is unknown, that were."""
        chosen, hardware = self.node.gpus, self.host.hardware
        if hardware.nvidia_smi_failure:
            labels = command.offer_in(flags_in(self.host.text(layout.UNIT) or ""))[1]
            count = hardware_from_labels(labels).get("GPU", 0)
            return dict.fromkeys((chosen or range(count))[:count], labels.get(_MODEL_LABEL, ""))
        present: list[tuple[int | str, str]] = [*hardware.gpus.items(), *hardware.slices.items()]
        return {
            card: m for card, m in present if card in (hardware.gpus if chosen is None else chosen)
        }

    @cached_property
    def hardware(self) -> dict[str, int]:
        hardware = self.host.hardware
        return {"CPU": hardware.cpus, "GPU": len(self.cards), "memory": hardware.memory}

    @cached_property
    def offer(self) -> Offer:
        return work_out(self.node.quantities, self.hardware)

    @cached_property
    def resources(self) -> Mapping[str, int]:
        found = {"GPU": len(self.cards)} if self.cards else {}
        return found | {name: quantity or 0 for name, quantity in self.offer.resources.items()}

    @cached_property
    def labels(self) -> Mapping[str, str]:
        published = self.offer.hardware_used | ({"GPU"} if self.cards else set())
        labels = {HARDWARE_LABELS[name]: str(self.hardware[name]) for name in published}
        if self.cards:
            models = "_".join(sorted(set(self.cards.values())))
            labels[_MODEL_LABEL] = re.sub(r"[^\w.]+", "-", models)[:63].strip("-._")
        labels[HOST_LABEL] = self.name
        return labels | {key: value or "" for key, value in self.node.labels.items()}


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
        temp_dir=command.temp_folder(node, settings),
        spill_dir=command.spill_folder(node, settings),
        drain_seconds=node.drain_seconds,
    )


def env_prefix(ray_version: str, python_version: str) -> str:
    return f"ray{ray_version}-python{python_version}-"
