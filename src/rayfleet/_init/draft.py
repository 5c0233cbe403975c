"""The inventory as it grows during a conversion, and the list of what stays behind."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

Variables = dict[str, Any]


class NotCarriedError(Exception):
    """A value has no faithful place in the inventory. The message says why."""


@dataclass
class Group:
    hosts: dict[str, Variables] = field(default_factory=dict)
    variables: Variables = field(default_factory=dict)


@dataclass
class Draft:
    cluster: Variables = field(default_factory=dict)
    head: Group = field(default_factory=Group)
    workers: Group = field(default_factory=Group)
    names: dict[str, str] = field(default_factory=dict)
    """The inventory name for each address in the file."""
    not_carried: list[str] = field(default_factory=list)

    def leave(self, what: str, why: object) -> None:
        if (line := f"{what}: {why}") not in self.not_carried:
            self.not_carried.append(line)

    def leave_rest(self, prefix: str, section: Mapping[str, Any], used: Iterable[str]) -> None:
        """List each key of `section` that says something and was not used."""
        used = set(used)
        for key, value in section.items():
            if key not in used and not is_blank(value):
                self.leave(f"{prefix}{key}", _REASONS.get(key, "rayfleet has no such setting"))

    def put(self, target: Variables, key: str, value: object, origin: str) -> None:
        """Set a value, unless another part of the file has set it otherwise."""
        if (kept := target.setdefault(key, value)) != value:
            self.leave(origin, f"{key} is {value} here but {kept} elsewhere, and {kept} was kept")


def is_blank(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(is_blank, value.values()))
    return not value


_REASONS = {
    "docker": "Ray runs on the host itself; put the image's packages in ray_pip_packages",
    **dict.fromkeys(
        ("file_mounts", "cluster_synced_files", "file_mounts_sync_continuously"),
        "no files are copied; use a job's working_dir, or a playbook of your own",
    ),
    **dict.fromkeys(
        ("min_workers", "max_workers", "upscaling_speed", "idle_timeout_minutes"),
        "there is no autoscaler; every listed worker runs",
    ),
}
