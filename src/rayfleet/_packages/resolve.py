"""Extending the lock: what is locked stays, unless a new requirement forces it to move."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from rayfleet._findings import Code, Finding, RefusalError, refuse_errors
from rayfleet._packages import explain
from rayfleet._packages.lock import Lock, Need, Versions
from rayfleet._packages.uv import Uv, UvError

Needs = Mapping[Need, Sequence[str]]
"""Each need, with the hosts that have it."""
Sets = dict[Need, Versions]


def extend(lock: Lock, needs: Needs, uv: Uv, *, whole_cluster: bool) -> Lock:
    """A lock that covers these needs. If this one does, no index is asked."""
    refuse_errors(_foreign_wheels(needs))
    sets: Sets = {}
    # A cluster has one Python, but a bundle may serve several.
    for python in sorted({need.platform.python for need in needs}):
        group = {need: hosts for need, hosts in needs.items() if need.platform.python == python}
        sets |= _Resolver(lock, group, uv, _held(lock, group)).agree()
    chosen = _shared(sets.values())
    others = {} if whole_cluster else lock.sets
    kept = {need: versions for need, versions in others.items() if _fits(versions, chosen)}
    return replace(lock, sets=kept | sets)


def _foreign_wheels(needs: Needs) -> Iterator[Finding]:
    """uv resolves with a wheel that it is handed, whatever that was built for."""
    hint = "Build it for these hosts, and list each build in its own group."
    for need, hosts in needs.items():
        for wheel in need.own_wheels:
            if not need.platform.best_wheel([wheel.name]):
                message = f"{wheel.name} is not for this host ({need.platform})"
                yield Finding(Code.WHEEL_MISSING, hosts[0], message, hint)


def _held(lock: Lock, needs: Collection[Need]) -> Versions:
    """Known lists of packages on a new kind of host get the locked versions, or nothing."""
    held: dict[str, str] = {}
    for need in needs:
        twins = [
            versions
            for old, versions in lock.sets.items()
            if old.asks_like(need) and old.platform.python == need.platform.python
        ]
        if not twins:
            return {}
        held |= _shared(twins)
    return held


def _public(version: str) -> str:
    """Builds such as 2.5.0+cpu and 2.5.0+cu124 count as one version."""
    return version.partition("+")[0]


def _shared(sets: Iterable[Versions]) -> dict[str, str]:
    return {name: _public(version) for versions in sets for name, version in versions.items()}


def _fits(versions: Versions, pins: Versions) -> bool:
    return all(_public(versions[name]) == pins[name] for name in versions.keys() & pins.keys())


def _dispute(sets: Sets) -> tuple[str, list[str]] | None:
    """A package that has more than one version, with those versions, the oldest first."""
    found = defaultdict(set)
    for versions in sets.values():
        for name, version in versions.items():
            found[name].add(_public(version))
    disputes = ((name, sorted(v, key=Version)) for name, v in found.items() if len(v) > 1)
    return min(disputes, default=None)


@dataclass(frozen=True)
class _Resolver:
    """Hosts may have different packages, but have the same version of those that they share."""

    lock: Lock
    needs: Needs
    uv: Uv
    held: Versions

    def agree(self) -> Sets:
        """uv resolves one platform at a time, so platforms are reconciled package by package."""
        pins = dict(self.held)
        sets = self._each_platform(pins)
        while dispute := _dispute(sets):
            name, candidates = dispute
            pins[name], sets = self._settle(name, candidates, pins)
        return sets

    def _settle(self, name: str, candidates: Sequence[str], pins: Versions) -> tuple[str, Sets]:
        evidence: list[str] = []
        for version in candidates:
            try:
                return version, self._each_platform({**pins, name: version})
            except RefusalError as refusal:
                [finding] = refusal.findings
                if finding.code is Code.DOWNLOAD_FAILED:
                    raise
                evidence.append(f"with {version}, {finding.host or 'cluster'}: {finding.message}")
        message = f"the hosts' packages conflict: some take {name} {', others '.join(candidates)}"
        raise RefusalError(
            Finding(
                Code.PACKAGES_UNRESOLVED, None, message, explain.AGREE, evidence=tuple(evidence)
            )
        )

    def _each_platform(self, pins: Versions) -> Sets:
        sets: Sets = {}
        for _, group in groupby(sorted(self.needs), key=lambda need: need.platform):
            needs = list(group)
            settled = len(needs) == 1 or all(self._stands(need, pins) for need in needs)
            shared = pins if settled else {**pins, **_shared([self._together(needs, pins)])}
            sets |= {need: self._alone(need, shared) for need in needs}
        return sets

    def _stands(self, need: Need, pins: Versions) -> bool:
        return need in self.lock.sets and _fits(self.lock.sets[need], pins)

    def _alone(self, need: Need, pins: Versions) -> Versions:
        if self._stands(need, pins):
            return self.lock.sets[need]
        return self._resolve(need, self.needs[need][0], pins)

    def _together(self, needs: Sequence[Need], pins: Versions) -> Versions:
        any_build = {re.sub(r"\+[\w.]+", "", text) for n in needs for text in n.requirements}
        own = {name: wheel for need in needs for name, wheel in need.own_by_name.items()}
        union = Need(needs[0].platform, tuple(sorted(any_build)), own_wheels=tuple(own.values()))
        try:
            return self._resolve(union, None, pins)
        except RefusalError as refusal:
            if refusal.findings[0].code is Code.PACKAGES_UNRESOLVED:
                for need in needs:  # name the host, if one is at fault on its own
                    self._alone(need, pins)
            raise

    def _resolve(self, need: Need, host: str | None, pins: Versions) -> Versions:
        requirements = [*need.requirements, *(wheel.as_uri() for wheel in need.own_wheels)]
        prefer = self.lock.versions_near(need)
        try:
            lines = self.uv.resolve(requirements, need.platform, prefer=prefer, insist=pins)
        except UvError as error:
            finding = explain.unresolved(error, self.uv.settings, need.platform, host, self.held)
            raise RefusalError(finding) from None
        found = (re.match(r"([\w.-]+)==([^\s;]+)", line) for line in lines)
        own = {name: str(parse_wheel_filename(w.name)[1]) for name, w in need.own_by_name.items()}
        return {pin[1]: pin[2] for pin in found if pin} | own
