"""Extending the lock: what is locked stays, unless a new requirement forces it to move."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from packaging.utils import parse_wheel_filename

from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._packages.lock import Lock, Need, Versions
from rayfleet._packages.uv import Uv, UvError

Needs = Mapping[Need, Sequence[str]]
"""Each need, with the hosts that have it."""


def extend(lock: Lock, needs: Needs, uv: Uv, *, whole_cluster: bool) -> Lock:
    """A lock that covers these needs. If this one does, no index is asked."""
    new = [need for need in needs if need not in lock.sets]
    if not new:
        return lock
    # A known list of packages on a new kind of host gets the locked versions, or nothing.
    known = all(any(_same_but_for_machine(need, old) for old in lock.sets) for need in new)
    sets: dict[Need, Versions] = {}
    for platform, group in groupby(sorted(needs), key=lambda need: need.platform):
        settled = {
            name: _public(version)
            for need, versions in (lock.sets if known else sets).items()
            if need.platform.python == platform.python
            and (not known or any(need.asks_like(asked) for asked in needs))
            for name, version in versions.items()
        }
        sets |= _resolve_together({need: needs[need] for need in group}, uv, lock.versions, settled)
    chosen = Lock(sets).versions
    kept = {
        need: versions
        for need, versions in lock.sets.items()
        if not whole_cluster
        and all(_public(chosen.get(name, v)) == _public(v) for name, v in versions.items())
    }
    return replace(lock, sets=kept | sets)


def _same_but_for_machine(need: Need, other: Need) -> bool:
    return need.asks_like(other) and need.platform.python == other.platform.python


def _public(version: str) -> str:
    """Builds such as 2.5.0+cpu and 2.5.0+cu124 count as one version."""
    return version.partition("+")[0]


def _resolve_together(
    needs: Needs, uv: Uv, prefer: Versions, insist: Versions
) -> dict[Need, Versions]:
    """Hosts may have different packages, but have the same version of those that they share."""
    if len(needs) > 1:
        everything = Need(
            next(iter(needs)).platform,
            tuple({re.sub(r"\+[\w.]+", "", text) for n in needs for text in n.requirements}),
            own_wheels=tuple({wheel for need in needs for wheel in need.own_wheels}),
        )
        try:
            together = _resolve(everything, (), uv, prefer, insist)
        except RefusalError:
            for need, hosts in needs.items():  # name the host, if one is at fault on its own
                _resolve(need, hosts, uv, prefer, insist)
            raise
        insist = {name: _public(version) for name, version in together.items()}
    return {need: _resolve(need, hosts, uv, prefer, insist) for need, hosts in needs.items()}


def _resolve(
    need: Need, hosts: Collection[str], uv: Uv, prefer: Versions, insist: Versions
) -> Versions:
    own = need.own_by_name
    requirements = [*need.requirements, *(wheel.as_uri() for wheel in need.own_wheels)]
    try:
        lines = uv.resolve(requirements, need.platform, prefer=prefer, insist=insist)
    except UvError as error:
        code, cause, hint = _explain(" ".join(str(error).split()), uv, alone=bool(hosts))
        message = f"{cause} ({need.platform})"
        host = next(iter(hosts), None)
        raise RefusalError(Finding(code, host, message, hint, evidence=error.lines)) from None
    pins = (re.match(r"([\w.-]+)==([^\s;]+)", line) for line in lines)
    return {pin[1]: pin[2] for pin in pins if pin} | {
        name: str(parse_wheel_filename(wheel.name)[1]) for name, wheel in own.items()
    }


def _explain(said: str, uv: Uv, *, alone: bool) -> tuple[Code, str, str]:
    wheelhouse = uv.settings.wheelhouse
    if re.search(r"Failed to fetch|error sending request|40[13] (Unauthorized|Forbidden)", said):
        hint = "Check ray_pip_index_url, its credentials and your proxy, or use ray_wheelhouse."
        return Code.DOWNLOAD_FAILED, "the package index did not answer", hint
    if not alone:
        hint = "Hosts share one version of each package: make their ray_pip_packages agree."
        return Code.PACKAGES_UNRESOLVED, "the hosts' packages conflict", hint
    if wheelhouse and re.search(r"not found in|no version of|no (usable )?wheels|only ", said):
        hint = "Add the wheel that is named above, or make a new folder with `rayfleet bundle`."
        return Code.WHEEL_MISSING, f"ray_wheelhouse ({wheelhouse}) lacks a wheel", hint
    if re.search(r"\bray(\[\S*\])?==\S+ (has no wheels with|depends on Python)", said):
        hint = "Set ray_python to a version that this Ray is built for."
        return Code.PYTHON_UNUSABLE, f"Ray {uv.settings.version} has no wheel for this host", hint
    if re.search(r"no (usable )?wheels", said):
        hint = "Nothing is compiled on hosts: build it with `pip wheel` and list the .whl file."
        return Code.WHEEL_MISSING, "a package has no wheel", hint
    hint = "Correct ray_pip_packages or ray_version."
    return Code.PACKAGES_UNRESOLVED, "the packages cannot be resolved", hint
