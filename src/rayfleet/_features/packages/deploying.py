"""One host's environments: building them, telling the host of them, and making them current."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rayfleet._change import host_code
from rayfleet._change.context import Context
from rayfleet._change.entries import differing, removals
from rayfleet._change.phases import Change, Disruption, Stage
from rayfleet._features.packages import editions, folders, joining
from rayfleet._features.packages.editions import ClusterEditions
from rayfleet._features.packages.folders import Folder, HostFolders
from rayfleet._features.packages.installing import Installer
from rayfleet._host.frozen import frozen
from rayfleet._host.offers import SetOffers
from rayfleet._host.packages.environments import HOOK, Installed
from rayfleet._host.system.writing import Write
from rayfleet._host.wire import layout
from rayfleet._host.wire.editions import DEFAULT, Editions, link
from rayfleet._host.wire.entry import Entry
from rayfleet._observe.host import Host
from rayfleet._observe.placement import Placement, env_prefix

_MOST_EDITIONS = 100
_HOOK_TEXT = (host_code.FOLDER / "packages" / HOOK).read_text()


@frozen
class HostEnvironments:
    placed: Placement
    context: Context

    @property
    def _host(self) -> Host:
        return self.placed.host

    @cached_property
    def _folders(self) -> HostFolders:
        return self.context.once(folders.of_all_hosts)[self.placed.name]

    @cached_property
    def _known(self) -> Editions | None:
        """What the host knows now, unless that is all of another Ray or Python."""
        prefix = env_prefix(self.placed.settings.version, self.placed.python.version)
        known = folders.known_on(self._host) or Editions()
        folder = known.folder_for(known.current.get(DEFAULT, ""))
        return known if folder and folder.startswith(prefix) else None

    @cached_property
    def _by_edition(self) -> dict[str, Folder]:
        """The declared folders, then those that older work needs on a host that joins."""
        current, declared = (
            self.context.once(ClusterEditions.of).current,
            self._folders.by_environment,
        )
        older = joining.older_folders(self.placed, list(declared.values()), self.context)
        return {current[name]: folder for name, folder in declared.items()} | older

    @property
    def _wanted(self) -> list[Folder]:
        return list(self._by_edition.values())

    @property
    def stage(self) -> Stage:
        """When new work gets the new packages: as the node starts, or once the apps are healthy."""
        stays = folders.daemons_folder(self._host) == self._folders.of_daemons
        return Stage.PUBLISH if stays and self._known else Stage.SWITCH

    def changes(self) -> Iterator[Change]:
        keep = self._to_keep()
        installer = Installer(self.placed, self.context, keep)
        for folder in reversed(self._wanted):  # a current build is the last under its wheel's name
            yield from installer.changes(folder)
        yield from self._restart(installer)
        holding = self._holding(keep)
        if self._known and holding != self._known:
            yield Change(self.placed.name, "", [Write([_entry(holding)])], Stage.PREPARE)
        yield from self._offers()
        yield from self._publishing(holding, installer)
        yield from self._hooks()

    def _to_keep(self) -> set[str]:
        """The folders that stay. Others go only when one is built, so most runs ask nothing."""
        host, present = self._host, set(self._host.facts(Installed).envs)
        keep = {folder.name for folder in self._wanted}
        known = folders.known_on(host)
        if not known or all(folder.found and folder.found.packages for folder in self._wanted):
            return present | keep
        keep.update(filter(None, map(host.env_of, (layout.SERVICE, layout.HEAD_SERVICE))))
        keep.update(filter(None, (host.current_env, *map(known.folder_for, known.published))))
        if not present - keep:
            return keep
        if (used := editions.in_use(self.context)) is None:
            return present | keep
        return keep | set(filter(None, map(known.folder_for, used)))

    def _restart(self, installer: Installer) -> Iterator[Change]:
        host, default = self._host, self._folders.by_environment[DEFAULT]
        if not (host.unit().active and host.running_env):
            return
        found = host.facts(Installed).envs.get(host.running_env)
        if host.running_env != self._folders.of_daemons or not (found and found.packages):
            reason = installer.difference(default) or "the environment changed"
            yield Change(host.name, reason, disruption=Disruption.NODE)
        has_named = len(self.context.once(ClusterEditions.of).current) > 1
        if has_named and layout.CODE not in host.unit().command:
            reason = "ray_environments needs a node that this release has started"
            yield Change(host.name, reason, disruption=Disruption.NODE)
        head = host.unit(layout.HEAD_SERVICE)
        if has_named and head.active and layout.CODE not in head.command:
            reason = "ray_environments needs a head that this release has started"
            yield Change(host.name, reason, disruption=Disruption.HEAD)

    def _hooks(self) -> Iterator[Change]:
        """Brings this release's start-up file to the folders that an earlier one has built."""
        envs, names = self._host.facts(Installed).envs, [one.name for one in self._wanted]
        whole = {n for n in (*names, self._folders.of_daemons) if n in envs and envs[n].packages}
        site = f"lib/python{self.placed.python.minor}/site-packages"
        hooks = (Entry(f"{layout.ENVS}/{name}/{site}/{HOOK}", content=_HOOK_TEXT) for name in whole)
        if changed := differing(sorted(hooks, key=lambda entry: entry.path), self._host):
            yield Change(self.placed.name, "", [Write(changed)])

    def _holding(self, keep: set[str]) -> Editions:
        """What the host knows once it has the wanted folders, and before they are current."""
        known, wanted = self._known or Editions(), {one.id: one.name for one in self._wanted}
        older = {id_: name for id_, name in known.folders.items() if id_ not in wanted}
        held = wanted | {id_: name for id_, name in older.items() if name in keep}
        default = self._folders.by_environment[DEFAULT]
        bases = {name: base for name, base in known.bases.items() if name in keep}
        bases[default.name] = folders.base_of(self.placed)
        own = {edition: id_ for edition, id_ in known.own.items() if id_ in held}
        own |= {edition: folder.id for edition, folder in self._by_edition.items()}
        recent = dict(list(own.items())[-_MOST_EDITIONS:])
        return replace(known, folders=held, own=recent, bases=bases)

    def _offers(self) -> Iterator[Change]:
        """Has the node offer its named environments, which apps need before they are deployed."""
        marks = f"{layout.OFFERS}/env/"
        offered = {path.removeprefix(marks) for path in self._host.files if path.startswith(marks)}
        if offered != (named := set(self.placed.node.environments)):
            reason = f"offer the environments {', '.join(sorted(named)) or '(none)'}"
            yield Change(self.placed.name, reason, [SetOffers("env", sorted(named))])

    def _publishing(self, holding: Editions, installer: Installer) -> Iterator[Change]:
        host, declared = self._host, self._folders.by_environment
        published = self.context.once(ClusterEditions.of).published_on(holding)
        links = [Entry(link(name), "link", target=one.path) for name, one in declared.items()]
        linked = [path for path in host.files if path.startswith(f"{layout.NAMED}/")]
        gone = removals(sorted(set(linked) - set(map(link, declared))), host)
        entries = [*differing(links, host), *gone]
        if published != holding:
            entries.insert(0, _entry(published))  # first, or a driver would not know its folder
        if entries:
            back = (installer.difference(one) for one in declared.values() if one.found)
            yield Change(host.name, "; ".join(filter(None, back)), [Write(entries)], self.stage)


def changes_of_heads_outside_the_run(context: Context, stage: Stage) -> Iterator[Change]:
    """Has jobs that start there use the new sets of the hosts in the run."""
    cluster = context.once(ClusterEditions.of)
    for head in context.keepers:
        if head.name in context.placements or not (known := folders.known_on(head)):
            continue
        published = cluster.published_on(known)
        if published != known and known.folder_for(cluster.current.get(DEFAULT, "")):
            yield Change(head.name, "", [Write([_entry(published)])], stage)


def _entry(known: Editions) -> Entry:
    return Entry(layout.EDITIONS, content=known.to_json())
