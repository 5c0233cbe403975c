"""The unchanging copies that every node has of the apps' sources, and of Serve apps' `env`."""

import io
import json
import tarfile
from collections.abc import Iterator, Mapping
from functools import cached_property

from rayfleet import _digest
from rayfleet._change import host_code
from rayfleet._change.context import Context
from rayfleet._change.phases import Change, Stage
from rayfleet._declare import releases, trees
from rayfleet._declare.apps import App
from rayfleet._declare.spec import Settings
from rayfleet._host.apps.actions import PutCopy, RemoveCopies, ReserveCopies
from rayfleet._host.apps.copies import app_of
from rayfleet._host.apps.observing import AppsOnHost
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Delivery
from rayfleet._observe.host import Host
from rayfleet._observe.placement import Placement


def of_source(name: str, app: App) -> str | None:
    """A copy's name, which is also its path under COPIES."""
    return app.content and f"{name}/{app.content}"


def of_env(name: str, app: App) -> str | None:
    """Serve shows its config to anyone with the token, so replicas read `env` from a file."""
    return f"{name}/env-{_digest.short(app.env)}" if app.serve and app.env else None


def are_needed(settings: Settings) -> bool:
    """Whether hosts need the folder of the copies, where launchers keep their files too."""
    return not all(app.is_bare for app in settings.apps.values())


@frozen
class Copies:
    context: Context

    @cached_property
    def _wanted(self) -> Mapping[str, App]:
        apps = self.context.fleet.settings.apps.items()
        return {c: app for n, app in apps for c in (of_source(n, app), of_env(n, app)) if c}

    def changes(self, placed: Placement) -> Iterator[Change]:
        host, found = placed.host, placed.host.facts(AppsOnHost)
        apps = self.context.fleet.settings.apps
        is_ours = are_needed(placed.settings) or found.has_our_copies
        if is_ours and layout.COPIES not in host.claimed:
            yield Change(host.name, "", [ReserveCopies()])
        missing = [copy for copy in self._wanted if copy not in found.copies]
        for copy in missing:
            yield Change(host.name, f"put the copy {copy} in place", [self._sending(copy)])
        # Only along with an edit, so that a run that follows it finds nothing to do.
        edited = {app_of(copy) for copy in missing}
        stale = [c for c in found.copies if app_of(c) in edited or app_of(c) not in apps]
        if unused := [c for c in stale if c not in self._wanted and not self._is_in_use(c, host)]:
            reason = f"remove the copies {', '.join(unused)}"
            yield Change(host.name, reason, [RemoveCopies(unused)], Stage.TIDY)

    def _is_in_use(self, copy: str, host: Host) -> bool:
        """Whether work may need a copy. What ends with its app does not, once that is gone.

        A process on a head may yet start tasks on any host, so it keeps the copies of all.
        """
        cluster, name = self.context.work(), app_of(copy)
        if cluster is None:
            return True
        heads = (self.context.hosts.get(head) for head in self.context.fleet.heads)
        found = [each.facts(AppsOnHost) for each in (host, *heads) if each]
        uses = [cluster.apps.copies_in_use, *(each.copies_in_use for each in found)]
        if name not in self.context.fleet.settings.apps:
            return any(use.get(copy) for use in uses)
        # A scheduled run may start from the installed version until this run replaces that.
        is_installed = any(copy in f.installed[name].copies for f in found if name in f.installed)
        note = cluster.apps.serve_notes.get(name)
        is_fallback = note is not None and copy in note.good_copies
        return is_installed or is_fallback or any(copy in use for use in uses)

    def _sending(self, copy: str) -> Action:
        if not (outbox := self.context.request.outbox):
            return Action()
        path, app = outbox / f"{copy.replace('/', '.')}.tar.gz", self._wanted[copy]
        if not path.exists():
            with tarfile.open(path, "w:gz", compresslevel=3) as archive:
                (_add_source if copy.endswith(f"/{app.content}") else _add_env)(archive, app)
        return PutCopy(Delivery(str(path), {path.name: _digest.of_file(path)}), copy)


def left_behind(context: Context) -> Iterator[Change]:
    """Says once, of each source that is new to the hosts, how much of it they do not get."""
    for name, app in context.fleet.settings.apps.items():
        if not app.source:
            continue
        hosts = (placed.host for placed in context.placements.values())
        copy = of_source(name, app)
        lacking = next((h.name for h in hosts if copy not in h.facts(AppsOnHost).copies), None)
        if lacking and (rest := trees.left_behind(app.source, releases.excludes_of(app))):
            yield Change(lacking, f"of the source of the app {name}, {rest}")


def _add_source(archive: tarfile.TarFile, app: App) -> None:
    assert app.source
    for path in trees.listing(app.source, releases.excludes_of(app)):
        member = tarfile.TarInfo(str(path.relative_to(app.source)))
        if path.is_symlink():
            member.type, member.linkname = tarfile.SYMTYPE, trees.link_target(path)
            archive.addfile(member)
        else:
            member.mode = 0o550 if trees.is_program(path) else 0o440
            _add(archive, member, path.read_bytes())


def _add_env(archive: tarfile.TarFile, app: App) -> None:
    reader = (host_code.FOLDER / "apps/sitecustomize.py").read_text()
    files = {"env.json": json.dumps(app.env), "sitecustomize.py": reader}
    for name, text in files.items():
        member = tarfile.TarInfo(name)
        member.mode = 0o440
        _add(archive, member, text.encode())


def _add(archive: tarfile.TarFile, member: tarfile.TarInfo, content: bytes) -> None:
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))
