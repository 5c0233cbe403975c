"""One host's variables become its spec."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from rayfleet._declare import env, files, gateway, labels, network, resources
from rayfleet._declare.catalog import CLUSTER_WIDE, PER_HOST
from rayfleet._declare.checks import can_guard, refuse_guard
from rayfleet._declare.environments import read_environments
from rayfleet._declare.host import HostVariables as HostVariables
from rayfleet._declare.host import read_fields
from rayfleet._declare.layers import LayeredMap
from rayfleet._declare.offer import work_out
from rayfleet._declare.packages import read_packages
from rayfleet._declare.resources import BUILT_IN, HARDWARE, Per
from rayfleet._declare.settings import Opinions, opinions_of
from rayfleet._declare.software import PythonArchive
from rayfleet._declare.spec import WORKER_GROUP, NodeSpec, Settings
from rayfleet._declare.typos import mistyped_variables
from rayfleet._declare.values import InvalidError, Problems, Untemplated
from rayfleet._findings import Code, Finding
from rayfleet._host.frozen import frozen

_RESOURCES = LayeredMap("ray_resources", resources.parse_name, resources.parse_quantity)
_LABELS = LayeredMap("ray_labels", labels.parse_key, labels.parse_value)
_ENV = LayeredMap("ray_env", env.parse_key, env.parse_value, secret=True)
_FILES = LayeredMap("ray_files", files.parse_name, files.parse_source, secret=True)


@frozen
class Reading:
    spec: NodeSpec
    opinions: Opinions
    findings: list[Finding]


def read_host(host: HostVariables, role: Literal["head", "worker"]) -> Reading:
    problems = Problems(host.name)
    gather = read_fields({"gather": CLUSTER_WIDE["gather_facts"]}, host, Problems(host.name))
    problems.facts_pending = bool(gather.get("gather")) and not host.has_facts
    problems.findings += mistyped_variables(host.name, host.other_names)

    fields = read_fields(PER_HOST, host, problems)
    if isinstance(fields.get("python"), Path):
        fields["python"] = PythonArchive(fields["python"])
    packages = read_packages(host.values, host.base, problems)
    spec = NodeSpec(
        name=host.name,
        role=role,
        ssh_address=host.ssh_address or host.name,
        resources=host.read_once(_RESOURCES.name, problems, _RESOURCES.read),
        labels=host.read_once(_LABELS.name, problems, _LABELS.read),
        env=host.read_once(_ENV.name, problems, _ENV.read),
        packages=packages,
        environments=read_environments(host.values, host.base, problems),
        files=files.anchored(host.read_once(_FILES.name, problems, _FILES.read), host.base),
        complete=not any(isinstance(value, Untemplated) for value in host.values.values()),
        **fields,
    )
    opinions = opinions_of(host, problems)
    for name in ("ansible_host", "ansible_ssh_host"):
        problems.is_known(name, host.values.get(name))
    _check_identity(spec, problems)
    _check_resources(spec, problems)
    _check_standing(spec, problems)
    spec = replace(spec, waits_for_facts=problems.waits_for_facts)
    return Reading(spec, opinions, problems.findings)


def _check_identity(spec: NodeSpec, problems: Problems) -> None:
    with problems.about("the host's name", spec.name):
        if not labels.is_label_value(spec.name):
            raise InvalidError(
                "it cannot be a Ray label",
                f"Name the host with {labels.SYNTAX}, and put its address in ansible_host.",
                Code.HOST_NAME_INVALID,
            )
    with problems.about(
        "its address" if spec.ssh_address == spec.name else "ansible_host", spec.ssh_address
    ):
        network.refuse_impossible(spec.ssh_address)
        if spec.node_ip is None:
            network.refuse_ipv6(spec.ssh_address)
    with problems.about("ray_ports"):
        network.check_ports(spec.ports)


def in_cluster(reading: Reading, settings: Settings) -> Reading:
    """With the further ports that the cluster's settings give a host."""
    spec = replace(
        reading.spec,
        failover=settings.failover,
        serves=settings.serves,
        gateway=settings.gateway,
        system_packages=gateway.system_packages(reading.spec, settings),
    )
    problems = Problems(spec.name, findings=list(reading.findings))
    with problems.about("ray_ports"):
        if not any(finding.code is Code.PORTS_CLASH for finding in reading.findings):
            network.check_ports(spec.ports)
    return Reading(spec, reading.opinions, problems.findings)


def _check_standing(spec: NodeSpec, problems: Problems) -> None:
    for variable, is_set in (("ray_hold", spec.hold), ("ray_optional", spec.optional)):
        with problems.about(variable):
            if is_set and spec.is_head:
                hint = f"Set it on workers only, as in group_vars/{WORKER_GROUP} or host_vars."
                raise InvalidError("the cluster cannot run without its head", hint)
    for name, check in spec.checks.items():
        if spec.is_head and not check.guards:
            with problems.about(f"ray_checks[{name}]"):
                raise InvalidError(
                    "with no guards, a failure would take the head out, and the cluster with it",
                    "List the resources that depend on it under guards.",
                )
        for guard in check.guards:
            if not can_guard(guard, spec.resources):
                with problems.about(f"ray_checks[{name}]"):
                    refuse_guard(guard, spec.resources, complete=spec.complete)


def _check_resources(spec: NodeSpec, problems: Problems) -> None:
    sound = {}
    for name, quantity in spec.quantities.items():
        if meant := _built_in_meant(name):
            problems.warn(
                Code.RESOURCE_CASE,
                f"ray_resources[{name}] is a custom resource; Ray's own is {meant}",
                f"Write {meant} if you mean the hardware.",
            )
        with problems.about(f"ray_resources[{name}]"):
            if isinstance(quantity, Per):
                _check_basis(quantity, spec)
            sound[name] = quantity
    if len(sound) < len(spec.quantities):
        return
    offered = work_out(sound, {}).resources
    check_offer(offered, offered.get("CPU"), problems)
    with problems.about("ray_resources[GPU]", offered.get("GPU")):
        if spec.gpus is not None and (offered["GPU"] or 0) > len(spec.gpus):
            cause = f"ray_gpus lists only {len(spec.gpus)} cards"
            raise InvalidError(cause, "Make the two agree.", Code.QUANTITY_INVALID)


def _built_in_meant(name: str) -> str | None:
    """`cpu`, `gpus` and `num_cpus` are all custom resources to Ray."""
    stem = re.sub(r"^num_|s$", "", name.lower().replace("-", "_"))
    return next((own for own in BUILT_IN if own != name and own.lower() == stem), None)


def _check_basis(per: Per, spec: NodeSpec) -> None:
    for name in per.needs:
        is_missing = spec.complete and name not in (*HARDWARE, *spec.resources)
        if is_missing or isinstance(spec.resources.get(name), Per):
            raise InvalidError(
                f"per cannot count from {name}",
                "Count from CPU, GPU, memory, or a resource that this host has a number of.",
                Code.QUANTITY_INVALID,
            )


def check_offer(offered: Mapping[str, int | None], cpus: int | None, problems: Problems) -> None:
    """The checks on final numbers: offline where they are known, and again on the hardware."""
    for name, quantity in offered.items():
        with problems.about(f"ray_resources[{name}]", quantity):
            resources.checked(name, quantity or 0)
    units = sum(
        quantity or 0
        for name, quantity in offered.items()
        if name not in BUILT_IN and not name.startswith("accelerator_type:")
    )
    if cpus is not None and units > cpus:
        problems.warn(
            Code.MORE_UNITS_THAN_CPUS,
            f"offers {units} units of custom resources but has {cpus} CPUs, and an actor "
            "holds one CPU unless told otherwise",
            "Give such actors num_cpus=0, or raise CPU in ray_resources.",
        )
