"""The public functions. The commands are these, plus printing."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from rayfleet._findings import RefusalError
from rayfleet._report import Report

Inventory = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def check(inventory: Inventory, *, ansible_args: Sequence[str] = ()) -> Report:
    """Validate an inventory and work out what each host will offer. No host is contacted.

    `ansible_args` are further arguments for Ansible, such as `["--vault-password-file", path]`.
    """
    return report_of("check", [*_sources(inventory), *ansible_args], {}, {})


def verify(
    inventory: Inventory,
    *,
    wait: float = 0,
    probe: bool = False,
    strict: bool = False,
    ansible_args: Sequence[str] = (),
) -> Report:
    """Compare the live cluster with an inventory, as `ray-verify` does.

    Drift, bad input and a head that is down are all findings in the report, not exceptions.
    """
    options = {"wait": wait, "probe": probe, "strict": strict}
    return report_of("verify", [*_sources(inventory), *ansible_args], options, {})


def _sources(inventory: Inventory) -> list[str]:
    sources = [inventory] if isinstance(inventory, str | os.PathLike) else inventory
    return [f"--inventory={os.fspath(source)}" for source in sources]


def report_of(
    kind: Literal["check", "verify"],
    arguments: Sequence[str],
    options: Mapping[str, object],
    passwords: Mapping[str, str],
) -> Report:
    from rayfleet._ansible.runner import run_playbook  # not for those who import us as plugins

    playbook = "_check" if kind == "check" else "verify"
    try:
        result = run_playbook(playbook, arguments, {"__ray_options": options}, passwords)
    except RefusalError as refusal:
        return Report(kind, findings=refusal.findings)
    return replace(Report.from_dict(result), kind=kind)
