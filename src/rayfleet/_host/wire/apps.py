"""What apps are launched by, what their launchers note and remember, and what is seen of them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, field
from typing import Any, Literal

from rayfleet._host.frozen import frozen
from rayfleet._host.wire import records
from rayfleet._host.wire.editions import KEY
from rayfleet._host.wire.records import Stored

Config = Mapping[str, Any]
"""One entry of `applications` in Ray Serve's config."""
HTTP_DEFAULTS: Config = {"request_timeout_s": None, "keep_alive_timeout_s": 90, "root_path": ""}
"""Serve's own, for what ray_serve_http_options can set."""
ServeStatus = Literal["deploying", "running", "recovering", "failed", "taken back"]


def _nest(record: object, name: str, kind: type) -> None:
    """Makes a dataclass of a field that was read from JSON as a map."""
    if isinstance(value := getattr(record, name), dict):
        object.__setattr__(record, name, kind(**value))


@frozen
class HttpOptions:
    host: str
    port: int


@frozen
class GrpcOptions:
    port: int


@frozen
class ServeSpec:
    config: Config
    http_options: HttpOptions
    grpc_options: GrpcOptions
    dashboard: str
    """Its URL, as the head reaches it."""
    timeout: int
    more_http_options: Config = field(default_factory=dict)

    def __post_init__(self) -> None:
        _nest(self, "http_options", HttpOptions)
        _nest(self, "grpc_options", GrpcOptions)


@frozen
class Spec(Stored):
    """/etc/ray/apps/NAME.json: one app, as a head has it installed."""

    version: str
    copies: Sequence[str]
    source: str | None
    """The path of the source's copy."""
    working_dir: str | None
    command: Sequence[str]
    schedule: str | None
    serve: ServeSpec | None
    edition: str | None = None
    """What a command runs on: an edition, a name for the current one, or None for the default."""
    time_limit: int | None = None
    """Seconds that a scheduled run may take."""

    def __post_init__(self) -> None:
        _nest(self, "serve", ServeSpec)

    def to_json(self) -> str:
        """Leaves out the newer fields if unset, since another text would restart the app."""
        fields = asdict(self)
        for name in ("edition", "time_limit"):
            if fields[name] is None:
                del fields[name]
        if self.serve and not self.serve.more_http_options:
            del fields["serve"]["more_http_options"]
        return records.to_json(**fields)

    @property
    def is_bare(self) -> bool:
        """Whether it is only a command, which has no copy and keeps nothing in the GCS."""
        return not (self.copies or self.schedule or self.serve)

    @property
    def checksum(self) -> str:
        """Names all of this. The version leaves out the schedule and the proxy's address."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()[:12]


@frozen
class Release:
    """One version of a Serve app, with all that deploying it takes."""

    version: str
    copies: Sequence[str]
    config: Config

    @property
    def edition(self) -> str | None:
        edition: str | None = self.config.get("runtime_env", {}).get(KEY)
        return edition


@frozen
class ServeState(Stored):
    """What a Serve app's launcher must remember."""

    good: Release
    """The last version that got healthy."""
    time: float

    def __post_init__(self) -> None:
        _nest(self, "good", Release)


@frozen
class ServeNote(Stored):
    """How a Serve app stands, as its launcher says every few seconds."""

    version: str
    state: ServeStatus
    cause: str
    running: str | None
    """The last version that got healthy."""
    good_copies: Sequence[str]
    replicas: Sequence[Sequence[str]]
    """Pairs of a deployment and a node's id."""
    time: float


@frozen
class Run:
    """One run of a scheduled app."""

    started: float
    ended: float | None = None
    result: str | None = None
    """`ok`, or how it failed. None while it runs."""


@frozen
class ScheduleState(Stored):
    """What a scheduled app's launcher must remember."""

    schedule: str
    since: float
    """The next run is the schedule's first after this."""
    run: Run | None
    time: float

    def __post_init__(self) -> None:
        _nest(self, "run", Run)


@frozen
class ScheduleNote(Stored):
    """A scheduled app's last run, and the time of its next."""

    run: Run | None
    next: int | None
    time: float

    def __post_init__(self) -> None:
        _nest(self, "run", Run)


@frozen
class Roster(Stored):
    """/etc/ray/apps.json: the apps that all heads should have, by the last run that came here."""

    serial: int
    """It is greater in a later roster."""
    checksums: Mapping[str, str]
    """Those of the specs, by app."""

    def differences(self, installed: Mapping[str, str]) -> list[str]:
        """The apps that a head with these checksums lacks, has otherwise, or should not have."""
        names = sorted({*self.checksums, *installed})
        return [name for name in names if self.checksums.get(name) != installed.get(name)]


@frozen
class HeadApps(Stored):
    """What one of several heads tells the others of its apps, through the GCS."""

    roster: Roster | None
    checksums: Mapping[str, str]
    versions: Mapping[str, str]

    def __post_init__(self) -> None:
        _nest(self, "roster", Roster)

    @classmethod
    def of(cls, roster: Roster | None, specs: Mapping[str, Spec]) -> HeadApps:
        checksums = {name: spec.checksum for name, spec in specs.items()}
        return cls(roster, checksums, {name: spec.version for name, spec in specs.items()})


def newest_roster(heads: Iterable[HeadApps]) -> Roster | None:
    rosters = [head.roster for head in heads if head.roster]
    return max(rosters, key=lambda roster: roster.serial, default=None)


@frozen
class AppUnit:
    state: str
    uptime: float = 0
    journal: Sequence[str] = ()
    """Its latest lines, unless it has run steadily."""


@frozen
class AppsSeen:
    units: Mapping[str, AppUnit] = field(default_factory=dict)
    """Those on the leader."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """Those that are installed on the head that was asked."""
    serve_notes: Mapping[str, ServeNote] = field(default_factory=dict)
    schedule_notes: Mapping[str, ScheduleNote] = field(default_factory=dict)
    heads: Mapping[str, HeadApps] = field(default_factory=dict)
    """By head, if there are several."""
    copies_in_use: Mapping[str, bool] = field(default_factory=dict)
    """For each, whether what uses it would outlive its app. Listed along with the actors."""
