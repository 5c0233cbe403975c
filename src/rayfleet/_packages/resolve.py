"""Extending the lock: what is locked stays, unless a new requirement forces it to move."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from itertools import groupby

from packaging.version import Version

from rayfleet._declare.wanted import Named, PythonRange
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors
from rayfleet._host.frozen import frozen
from rayfleet._packages import explain
from rayfleet._packages.choose import Chooser
from rayfleet._packages.lock import Lock, Need, Versions, Wheels
from rayfleet._packages.picks import Pick
from rayfleet._packages.uv import Uv, UvError
from rayfleet._packages.wheels import checksums

Needs = Mapping[Need, Sequence[str]]
"""Each need, with the hosts that have it."""
Sets = dict[Need, Versions]


def extend(lock: Lock, needs: Needs, uv: Uv, bundled: Lock, *, whole_cluster: bool) -> Lock:
    """A lock that covers these needs, with a checksum for each wheel."""
    refuse_errors([*_foreign_wheels(needs), *_other_pythons(needs)])
    known = _with_bundled(lock, needs, bundled)
    sets: Sets = {}
    wheels: dict[Need, Wheels] = {}
    # A cluster has one Python, but a bundle may serve several.
    for python in sorted({need.platform.python for need in needs}):
        group = {need: hosts for need, hosts in needs.items() if need.platform.python == python}
        resolver = _Resolver(known, group, uv, _held(lock, group), bundled)
        for need, versions in resolver.agree().items():
            sets[need], wheels[need] = versions, resolver.wheels(need, versions)
    chosen = _shared(sets.values())
    others = {} if whole_cluster else lock.sets
    kept = {need: versions for need, versions in others.items() if _fits(versions, chosen)}
    wheels = {need: lock.wheels.get(need, {}) for need in kept} | wheels
    return replace(lock, sets=kept | sets, wheels={n: w for n, w in wheels.items() if w})


def _with_bundled(lock: Lock, needs: Needs, bundled: Lock) -> Lock:
    """Projects and URLs cannot be resolved with no network, so a bundle's answer is taken whole."""
    sets, wheels = dict(lock.sets), dict(lock.wheels)
    for need in (need for need in needs if need.sources and not lock.covers(need)):
        for twin in sorted(bundled.sets):  # the newest glibc last
            is_older = twin.platform.glibc <= need.platform.glibc
            same_machine = replace(twin.platform, glibc=need.platform.glibc) == need.platform
            if twin.asks_like(need) and same_machine and is_older:
                sets[need], wheels[need] = bundled.sets[twin], bundled.wheels.get(twin, {})
    return replace(lock, sets=sets, wheels=wheels)


def _other_pythons(needs: Needs) -> Iterator[Finding]:
    for need, hosts in needs.items():
        for limit in need.packages.all(PythonRange):
            if not limit.allows(need.platform.python):
                yield explain.outside_range(limit, need, hosts[0])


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


def _exact(sets: Sets) -> dict[str, str]:
    """The versions that a project's lock leaves no choice in."""
    return {
        item.name: _public(versions[item.name])
        for need, versions in sets.items()
        for item in need.packages.all(Named)
        if need.sources and item.name in versions and f"=={versions[item.name]}" in item.text
    }


def _dispute(sets: Sets) -> tuple[str, list[str]] | None:
    """A package that has more than one version, with those versions, the oldest first."""
    found = defaultdict(set)
    for versions in sets.values():
        for name, version in versions.items():
            found[name].add(_public(version))
    disputes = ((name, sorted(v, key=Version)) for name, v in found.items() if len(v) > 1)
    return min(disputes, default=None)


@frozen
class _Resolver:
    """Hosts may have different packages, but have the same version of those that they share."""

    lock: Lock
    needs: Needs
    uv: Uv
    held: Versions
    bundled: Lock
    _picked: dict[tuple[Need, str], Wheels] = field(default_factory=dict)

    def wheels(self, need: Need, versions: Versions) -> Wheels:
        picked = self._picked.get((need, repr(versions))) or self.lock.wheels.get(need)
        return picked or checksums(need, versions, self.uv)

    def agree(self) -> Sets:
        """uv resolves one platform at a time, so platforms are reconciled package by package."""
        pins = dict(self.held)
        sets = self._each_platform(pins)
        if _dispute(sets) and (exact := _exact(sets)):
            with suppress(RefusalError):  # one at a time, the package at fault comes out
                sets = self._each_platform(exact | pins)
                pins = exact | pins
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
            alike = list(group)
            # Each project has its own sources and settings, so uv cannot take two at once.
            sets |= {need: self._alone(need, pins) for need in alike if need.sources}
            needs = [need for need in alike if not need.sources]
            settled = len(needs) <= 1 or all(self._stands(need, pins) for need in needs)
            shared = pins if settled else {**pins, **_shared([self._together(needs, pins)])}
            sets |= {need: self._alone(need, shared) for need in needs}
        return sets

    def _stands(self, need: Need, pins: Versions) -> bool:
        return self.lock.covers(need) and _fits(self.lock.sets[need], pins)

    def _alone(self, need: Need, pins: Versions) -> Versions:
        if self._stands(need, pins):
            return self.lock.sets[need]
        chooser = self._chooser(need, self.needs[need][0])
        wheels = chooser.wheels(self._resolve(chooser, pins))
        versions = {name: wheel.version for name, wheel in sorted(wheels.items())}
        self._picked[need, repr(versions)] = wheels
        return versions

    def _together(self, needs: Sequence[Need], pins: Versions) -> Versions:
        any_build = {re.sub(r"\+[\w.]+", "", text) for n in needs for text in n.requirements}
        own = {name: wheel for need in needs for name, wheel in need.own_by_name.items()}
        union = Need(needs[0].platform, tuple(sorted(any_build)), own_wheels=tuple(own.values()))
        try:
            picks = self._resolve(self._chooser(union, None), pins)
        except RefusalError as refusal:
            if refusal.findings[0].code is Code.PACKAGES_UNRESOLVED:
                for need in needs:  # name the host, if one is at fault on its own
                    self._alone(need, pins)
            raise
        return {pick.name: pick.version for pick in picks if pick.version}

    def _chooser(self, need: Need, host: str | None) -> Chooser:
        return Chooser(need, self.uv.with_sources(need.packages), self.lock, self.bundled, host)

    def _resolve(self, chooser: Chooser, pins: Versions) -> list[Pick]:
        try:
            return chooser.picks(pins)
        except UvError as error:
            finding = explain.unresolved(error, chooser.uv, chooser.need, chooser.host, self.held)
            raise RefusalError(finding) from None
