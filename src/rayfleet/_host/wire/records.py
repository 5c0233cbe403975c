"""The files in which a host says what it is, how it was started, and what is under way."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, field
from functools import lru_cache
from typing import Any, TypeVar

from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout

FORMAT = 1
REPLICATED = "replicated"  # the storage of several heads

S = TypeVar("S", bound="Stored")


def to_json(**fields: object) -> str:
    return json.dumps({**fields, "format": FORMAT}, indent=2) + "\n"


def from_json(text: str | None) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    with suppress(ValueError, TypeError):
        return dict(json.loads(text or ""))
    return {}


@lru_cache  # a fleet's hosts have many files alike
def is_from_a_later_release(text: str | None) -> bool:
    number = from_json(text).get("format")
    return isinstance(number, int) and number > FORMAT


@frozen
class Stored:
    """A dataclass that is kept as a JSON file, with the number of its format."""

    def to_json(self) -> str:
        return to_json(**asdict(self))

    @classmethod
    def read(cls: type[S], text: str | None) -> S | None:
        """None if the file is missing or damaged."""
        fields = from_json(text)
        with suppress(TypeError):
            return cls(**fields) if fields.pop("format", None) == FORMAT else None
        return None


@frozen
class Record(Stored):
    """node.json: the supervisor's settings, and what the host says that it is."""

    cluster: str
    name: str
    role: str
    address: str
    head_ip: str
    head_port: int
    version: str
    python: str
    auth: bool
    tls: bool
    storage: str | None
    ports: Mapping[str, int]
    temp_dir: str | None
    spill_dir: str | None
    drain_seconds: int

    @property
    def head_address(self) -> str:
        return f"{self.head_ip}:{self.head_port}"

    @property
    def failover(self) -> bool:
        return self.storage == REPLICATED

    @classmethod
    def salvage(cls, unit: str, client_env: str) -> Record | None:
        """As much as the guards need, from the two other files that say it."""
        flags = flags_in(unit)
        cluster = re.search(r"^Description=Ray (\w+) of the cluster (\S+)", unit, re.MULTILINE)
        versions = re.search(r"/ray([\d.]+)-python([\d.]+)-", unit)
        head = re.search(r"^RAY_ADDRESS=(.+):(\d+)$", client_env, re.MULTILINE)
        if not (cluster and versions and head and {"--node-name", "--node-ip-address"} <= {*flags}):
            return None
        storage = "disk" if "RAY_gcs_rpc_server_reconnect_timeout_s" in unit else "memory"
        return cls(
            cluster=cluster[2],
            name=flags["--node-name"],
            role=cluster[1],
            address=flags["--node-ip-address"],
            head_ip=head[1],
            head_port=int(head[2]),
            version=versions[1],
            python=versions[2],
            auth="RAY_AUTH_MODE=token" in client_env,
            tls="RAY_USE_TLS=1" in client_env,
            storage=REPLICATED if head[1] == layout.FORWARDER else storage,
            ports={},
            temp_dir=None,
            spill_dir=None,
            drain_seconds=0,
        )


@frozen
class Started(Stored):
    """started.json: what the supervisor went by when it last started."""

    files: Mapping[str, str]
    """The checksum of each input."""
    settings: Mapping[str, Any] | None
    """The variables that count only at a start. None if they are not known."""
    revision: str | None
    """Names the release of the unit and the supervisor. None if it is not known."""


@frozen
class Underway(Stored):
    """rollout.json: what a run has begun on the whole cluster, for the next one to finish."""

    journal: str | None = None
    """Names the journals with which hosts can go back from a change of version."""
    previous: str | None = None
    """The version of Ray that they would go back to."""
    replaces: Sequence[str] = ()
    """Checksums of the token and the authority that are not to stay in use."""


@frozen
class Resize(Stored):
    """resize.json: the totals of a live change, until the node's next start."""

    resources: Mapping[str, int]


@frozen
class CheckSpec:
    """One of `ray_checks`."""

    command: Sequence[str] = field(repr=False)
    guards: Sequence[str]
    """The resources that are withdrawn while it fails. With none, the whole node is."""
    every: int
    timeout: int


@frozen
class CheckList(Stored):
    """checks.json: the host's checks, by name."""

    checks: Mapping[str, CheckSpec]

    @classmethod
    def read(cls, text: str | None) -> CheckList | None:
        with suppress(AttributeError, TypeError):
            stored: Any = super().read(text)
            checks = {name: CheckSpec(**spec) for name, spec in stored.checks.items()}
            if all(map(_is_sound, checks.values())):
                return cls(checks)
        return None


def _is_sound(check: CheckSpec) -> bool:
    has_words = _is_list_of_text(check.command) and _is_list_of_text(check.guards)
    return has_words and bool(check.command) and check.every > 0 and check.timeout > 0


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


@frozen
class Membership(Stored):
    """membership.json: which hosts the cluster wants. It lets in any name that it does not list."""

    serial: int = 0
    """Grows with each change, so that a head that missed one can tell."""
    members: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The addresses that each host may have. Empty if it has never been reached."""
    out: Mapping[str, str] = field(default_factory=dict)
    """Why each of these hosts is to stay out."""

    @classmethod
    def read(cls, text: str | None) -> Membership | None:
        found = super().read(text)
        if found and (type(found.serial), type(found.members), type(found.out)) == (
            int,
            dict,
            dict,
        ):
            return found
        return None

    def objection(self, name: str, address: str) -> str | None:
        """Why this host's node may not join, or None if it may."""
        if name in self.out:
            return self.out[name]
        if (addresses := self.members.get(name)) and address not in addresses:
            return f"the machine at {addresses[0]} has taken its name"
        return None


def flags_of(command: Sequence[str]) -> dict[str, str]:
    return dict(word.partition("=")[::2] for word in command if word.startswith("--"))


def flags_in(unit: str) -> dict[str, str]:
    """Those of `ray start` in one of our units, bar any with text that had to be escaped."""
    words = re.findall(r"^    (--[^\\\n]*?)(?: \\)?$", unit, re.MULTILINE)
    with suppress(ValueError):
        return flags_of([shlex.split(word)[0] for word in words])
    return {}
