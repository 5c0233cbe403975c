"""The distribution's packages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from rayfleet._findings import Code, Finding
from rayfleet._plan.observed import Host
from rayfleet._rollout.actions import InstallSystemPackages
from rayfleet._rollout.values import Change, Stage

_MAY_BRING = (Code.PYTHON_UNUSABLE, Code.NO_NFTABLES, Code.ACCOUNT_MISSING)


def changes(host: Host) -> Iterator[Change]:
    if names := host.missing_packages:
        reason = f"install {', '.join(names)}"
        yield Change(host.name, reason, [InstallSystemPackages(names)], Stage.PREPARE)


def may_cure(refusals: Sequence[Finding], hosts: Mapping[str, Host]) -> bool:
    """Whether all that stands in the way is what missing packages may bring: a Python, say."""
    lacking = {name for name, host in hosts.items() if host.missing_packages}
    return all(finding.code in _MAY_BRING and finding.host in lacking for finding in refusals)


def with_python_at_hand(finding: Finding, hosts: Iterable[Host]) -> Finding:
    """Where Ray has no wheel for the hosts' Python, one that they all have beats sending one."""
    suitable = finding.expected if finding.subject == "ray_python" else None
    common = set.intersection(*(set(host.other_pythons) for host in hosts))
    if best := next((version for version in suitable or () if version in common), None):
        line = f"`ray_python: python{best}`"
        hint = f"Every host has one that fits: add the line {line} to group_vars/all.yml."
        return replace(finding, hint=hint)
    return finding
