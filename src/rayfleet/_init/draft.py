"""What a conversion has found so far: hosts, values for the inventory, and what stays behind."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from rayfleet._declare.spec import HEAD_GROUP, WORKER_GROUP
from rayfleet._declare.values import InvalidError
from rayfleet._host.frozen import frozen

ALL = "all"
GROUPS = (HEAD_GROUP, WORKER_GROUP)

Variables = dict[str, Any]

_SECRET = re.compile(r"(?<=://)[^\s/]+(?=@)|(?:(?<=-password[ =])|(?<=TOKEN=))\S+(?<!:)")


class NotCarriedError(Exception):
    """A value has no faithful place in the inventory. The message says why."""


@frozen
class Proposal:
    """A value for a variable, or entries for its map or list. It is kept or left as a whole."""

    scope: str
    """`all`, a group or a host."""
    variable: str
    value: Any
    origin: str


@dataclass
class Draft:
    groups: dict[str, dict[str, Variables]] = field(default_factory=lambda: {g: {} for g in GROUPS})
    """The hosts of each group, with their addresses."""
    names: dict[str, str] = field(default_factory=dict)
    """The inventory name for each address in the file."""
    proposals: list[Proposal] = field(default_factory=list)
    """Of two that disagree, the earlier is kept."""
    no_dashboard: "Part | None" = None
    """The flag that turns the dashboard off."""
    not_carried: list[str] = field(default_factory=list)

    @contextmanager
    def part(self, scope: str, origin: str) -> Iterator["Part"]:
        """Read one part of the file, and list it if the block finds that it cannot be carried."""
        try:
            yield Part(self, scope, origin)
        except NotCarriedError as why:
            self.leave(origin, why)
        except InvalidError as error:
            self.leave(origin, f"{error.cause}. {error.hint}")

    def leave(self, what: str, why: object) -> None:
        line = _SECRET.sub("***", f"{what}: {why}")
        self.not_carried.append("".join(c if c.isprintable() else repr(c)[1:-1] for c in line))

    def leave_rest(self, prefix: str, section: Mapping[str, Any], used: Iterable[str]) -> None:
        """List each key of `section` that says something and was not used."""
        used = set(used)
        for key, value in section.items():
            if key not in used and not is_blank(value):
                why = advice(_KEYS, str(key), "rayfleet has no such setting")
                self.leave(f"{prefix}{key}", why)


@frozen
class Part:
    """A flag, a variable or a key of the file, and the hosts that it is about."""

    draft: Draft
    scope: str
    origin: str

    @property
    def everywhere(self) -> "Part":
        return replace(self, scope=ALL)

    def item(self, name: object) -> "Part":
        return replace(self, origin=f"{self.origin}: {name}")

    def propose(self, variable: str, value: object) -> None:
        self.draft.proposals.append(Proposal(self.scope, variable, value, self.origin))

    def leave(self, why: object) -> None:
        self.draft.leave(self.origin, why)


def is_blank(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(is_blank, value.values()))
    return not value


def advice(by_pattern: Mapping[str, str], text: str, otherwise: str) -> str:
    return next((by_pattern[p] for p in by_pattern if re.fullmatch(p, text)), otherwise)


_KEYS = {
    r"docker": "Ray runs on the host itself; put the image's packages in ray_pip_packages, "
    "its variables in ray_env and the folders that tasks write to in ray_writable_paths",
    r"file_mounts.*|cluster_synced_files|rsync_(exclude|filter)": (
        "no files are copied; use a job's working_dir, or a playbook of your own"
    ),
    r"(min|max|initial)_workers|upscaling_speed|idle_timeout_minutes|autoscaling_mode"
    r"|target_utilization_fraction": "there is no autoscaler; every listed worker runs",
    r"ssh_pass(word)?": "run with --ask-pass, or keep ansible_password in Ansible Vault",
    r"runtime_env|env(_vars)?": "ray_env takes variables, and ray_pip_packages takes packages",
}
