"""One need's packages: asking uv for them, and choosing or building the wheel of each."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from rayfleet import _digest
from rayfleet._declare.wanted import Local, Named, Project
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._host.frozen import frozen
from rayfleet._packages import build, explain
from rayfleet._packages.download import download
from rayfleet._packages.lock import Lock, Need, Versions, Wheel, Wheels
from rayfleet._packages.picks import Commit, File, Pick
from rayfleet._packages.urls import without_credentials
from rayfleet._packages.uv import Question, Uv, UvError


@frozen
class Chooser:
    need: Need
    uv: Uv
    lock: Lock
    bundled: Lock
    host: str | None

    @cached_property
    def known(self) -> list[tuple[str, Wheel]]:
        """The wheels in the lock and in the bundle. Later ones count for more."""
        return [*self.bundled.wheels_near(self.need), *self.lock.wheels_near(self.need)]

    def picks(self, pins: Versions) -> list[Pick]:
        """What the lock has built from an sdist stays so, for as long as its version stays."""
        locked = dict(self.known)
        question = self._question(pins, locked)
        built = {
            n: w.version for n, w in locked.items() if w.is_from_sdist and n in question.prefer
        }
        with suppress(UvError):
            while built and not self.uv.settings.wheelhouse:
                picks = self._resolve(question, built)
                moved = {p.name for p in picks if built.get(p.name, p.version) != p.version}
                if not moved:
                    return picks
                built = {name: version for name, version in built.items() if name not in moved}
        return self._resolve(question, ())

    def _question(self, pins: Versions, locked: Wheels) -> Question:
        need, packages = self.need, self.need.packages
        locals_ = {local: local.name or self._name(local) for local in packages.all(Local)}
        projects = {
            Local(p.name, p.path, p.extras): p.name
            for p in packages.all(Project)
            if p.name and p.name not in need.own_by_name
        }
        on_disk = locals_ | projects
        sources = [name for local, name in on_disk.items() if local.path.suffix != ".whl"]
        return Question(
            requirements=[
                *(text for text in need.requirements if "@" not in text),
                *(text for text in packages.requirements if "@" in text),  # with their passwords
                *(wheel.as_uri() for wheel in need.own_wheels),
                *(_requirement(local, name) for local, name in on_disk.items()),
            ],
            platform=need.platform,
            prefer=self.lock.versions_near(need),
            commits={
                name: Commit(wheel.repository, wheel.ref, wheel.source.partition("/")[0])
                for name, wheel in locked.items()
                if wheel.repository and wheel.source
            },
            insist=pins,
            from_source=frozenset(sources),
            left_out=frozenset(projects.values()).difference(locals_.values()),
            folders=frozenset([*sources, *(name for name in locked if locked[name].folder)]),
        )

    def _name(self, local: Local) -> str:
        source = local.path if local.path.is_dir() else File(local.path.as_uri())
        pick = Pick(str(local.path), None, source=source)
        wheel = build.wheel_for(pick, self.need.platform, self.uv, self.host)
        return parse_wheel_filename(wheel.name)[0]

    def _resolve(self, question: Question, from_source: Iterable[str]) -> list[Pick]:
        """With wheels alone if that can be done, else building as few packages as it takes."""
        question = replace(question, from_source=question.from_source.union(from_source))
        try:
            return self.uv.resolve(question)
        except UvError as error:
            for name in sorted(explain.lacking_wheels(error) - question.from_source):
                try:
                    return self._resolve(question, [name])
                except UvError as later:
                    if not explain.lacks_source(later):
                        raise
            raise

    def wheels(self, picks: Iterable[Pick]) -> Wheels:
        return {pick.name: self._wheel(pick) for pick in picks}

    def _wheel(self, pick: Pick) -> Wheel:
        if own := self.need.own_by_name.get(pick.name):
            return Wheel(own.name, _digest.of_file(own))
        return self._built(pick) if pick.source else self._published(pick)

    def _published(self, pick: Pick) -> Wheel:
        files = {file.name: file for file in self._listed(pick, pick.wheels)}
        known = [w for _, w in reversed(self.known) if w.file in files and not pick.is_direct]
        if not (best := self.need.platform.best_wheel([w.file for w in known] or files)):
            message = f"{pick.name} has no wheel for {self.need.platform}"
            hint = "List a build of it that is for these hosts."
            raise RefusalError(Finding(Code.WHEEL_MISSING, self.host, message, hint))
        sha256 = self.checksum(files[best])
        # The lock's checksum stands, even if the index now has another file by that name.
        may_differ = not self._demands(pick)
        for wheel in (wheel for wheel in known if wheel.file == best):
            if wheel.sha256 == sha256 or (may_differ and not wheel.build):
                return wheel
        return Wheel(best, sha256, build=sha256 if pick.is_direct else None)

    def _built(self, pick: Pick) -> Wheel:
        if isinstance(pick.source, File):
            self._listed(pick, [pick.source])
        source, platform = build.source_id(pick, self.uv), self.need.platform
        pure = {w.file: w for _, w in self.known if w.source == source and "-any." in w.file}
        if best := platform.best_wheel(pure):
            wheel = pure[best]
        else:
            path = build.wheel_for(pick, platform, self.uv, self.host)
            wheel = Wheel(path.name, _digest.of_file(path), build.fingerprint(path), source)
        match pick.source, self.need.packages.folders:
            case Commit(url=url, ref=ref), _:
                return replace(wheel, repository=without_credentials(url), ref=ref)
            case Path() as folder, [first, *_]:
                return replace(wheel, folder=os.path.relpath(folder, first))
        return wheel

    def checksum(self, file: File) -> str:
        return file.sha256 or _digest.of_file(file.path or download(file, self.uv))

    def _demands(self, pick: Pick) -> list[Named]:
        return [
            item
            for item in self.need.packages.all(Named)
            if item.name == pick.name
            and item.hashes
            and Requirement(item.text).specifier.contains(pick.version or "0", prereleases=True)
        ]

    def _listed(self, pick: Pick, files: Sequence[File]) -> list[File]:
        """Those that the user's hashes allow."""
        if not (demands := self._demands(pick)):
            return list(files)
        hashes = frozenset().union(*(demand.hashes for demand in demands))
        if allowed := [file for file in files if self.checksum(file) in hashes]:
            return allowed
        message = f"{demands[0].origin}: no hash of {pick.name} matches its file for this host"
        hint = "If the index is the right one and can be trusted, export the hashes again."
        evidence = tuple(f"{file.name} has sha256:{self.checksum(file)}" for file in files)
        raise RefusalError(
            Finding(Code.PACKAGES_UNRESOLVED, self.host, message, hint, evidence=evidence)
        )


def _requirement(local: Local, name: str) -> str:
    extras = f"[{','.join(local.extras)}]" if local.extras else ""
    marker = f" ; {local.marker}" if local.marker else ""
    return f"{name}{extras} @ {local.path.as_uri()}{marker}"
