"""What is seen of the apps: on any host, on a head, and in the GCS."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from rayfleet._host.apps import catching_up, copies, installed, usage
from rayfleet._host.frozen import frozen
from rayfleet._host.in_ray import gcs
from rayfleet._host.system import disk, programs, services
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.wire import layout
from rayfleet._host.wire.apps import (
    AppsSeen,
    AppUnit,
    HeadApps,
    Roster,
    ScheduleNote,
    ServeNote,
    Spec,
)
from rayfleet._host.wire.editions import KEY
from rayfleet._host.wire.messages import Call
from rayfleet._host.wire.observation import Unit


@frozen
class InstalledApp:
    """The part of a spec that holds no secret."""

    copies: Sequence[str]
    is_bare: bool
    edition: str | None = None


@frozen
class AppsOnHost:
    has_our_copies: bool = False
    """Whether the folder of the copies is ours, by a run's claim or by the host's catching up."""
    copies: Sequence[str] = ()
    copies_in_use: Mapping[str, bool] = field(default_factory=dict)
    """Those that a process here uses, with whether one would outlive its app."""
    installed: Mapping[str, InstalledApp] = field(default_factory=dict)
    roster: Roster | None = None
    heard: Mapping[str, HeadApps] = field(default_factory=dict)
    """What each of several heads, this one too, had said when this one last asked the GCS."""
    bad_schedules: Sequence[str] = ()


@frozen
class FindApps(Call[AppsOnHost]):
    schedules: Sequence[str]
    """For systemd to judge."""

    def run(self) -> AppsOnHost:
        are_ours = Ledger.load().owns(layout.COPIES) or disk.exists(layout.copy(copies.MARK))
        found = copies.listed(disk.at(layout.COPIES)) if are_ours else []
        return AppsOnHost(
            has_our_copies=are_ours,
            copies=found,
            copies_in_use=usage.by_processes() if found else {},
            installed={n: _without_secrets(s) for n, s in installed.specs().items()},
            roster=installed.head_apps().roster,
            heard=catching_up.last_heard(),
            bad_schedules=[text for text in self.schedules if not _is_schedule(text)],
        )


def _without_secrets(spec: Spec) -> InstalledApp:
    edition = spec.serve.config["runtime_env"].get(KEY) if spec.serve else spec.edition
    return InstalledApp(spec.copies, spec.is_bare, edition)


def _is_schedule(expression: str) -> bool:
    return bool(programs.run("systemd-analyze", "calendar", "--", expression, accept=(0, 1)))


def in_the_gcs(client: Any, runtime_envs: Mapping[str, bool]) -> AppsSeen:
    """What the launchers and the heads have noted, and the copies that running work names."""
    notes = gcs.stored(client, layout.APP_NOTES)
    of_leader = notes.pop(layout.APP_UNITS, {}).items()
    texts = {name: json.dumps(note) for name, note in notes.items()}
    in_use: dict[str, bool] = {}
    for runtime_env, lasts in runtime_envs.items():
        for copy in usage.copies_named_in(runtime_env):
            in_use[copy] = in_use.get(copy, False) or lasts
    return AppsSeen(
        units={unit: AppUnit(state, time.time() - since) for unit, (state, since) in of_leader},
        serve_notes={n: note for n, text in texts.items() if (note := ServeNote.read(text))},
        schedule_notes={n: run for n, text in texts.items() if (run := ScheduleNote.read(text))},
        heads=catching_up.said_by_heads(client),
        copies_in_use=in_use,
    )


def with_this_head(seen: AppsSeen, *, is_standby: bool) -> AppsSeen:
    """Adds the versions that are installed here and, unless another head leads, the units."""
    versions = installed.head_apps().versions
    if is_standby:
        return replace(seen, versions=versions)
    states = services.states(*services.of_apps(services.ours(Ledger.load())))
    return replace(seen, versions=versions, units={u: _unit(u, s) for u, s in states.items()})


def _unit(name: str, state: Unit) -> AppUnit:
    is_steady = state.active and not state.restarts
    return AppUnit(state.state, state.uptime, [] if is_steady else services.journal(name, 40))
