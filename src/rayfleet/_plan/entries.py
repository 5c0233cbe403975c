"""Files, folders and links as they should be, and how they differ from what is there."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rayfleet import _digest
from rayfleet._plan.observed import Host


@dataclass(frozen=True)
class Entry:
    path: str
    kind: Literal["file", "folder", "link", "reserved", "absent"] = "file"
    """A reserved path is listed as ours, for the service to make."""
    content: str | None = None
    target: str | None = None
    mode: int = 0o644
    owner: str = "root"
    group: str = "root"
    take_over: bool = False
    """It may replace a file that a backup brought."""

    @property
    def checksum(self) -> str | None:
        return None if self.content is None else _digest.of_text(self.content)

    def holds_on(self, host: Host) -> bool:
        if self.kind == "absent":
            return not host.has_ours(self.path)
        if self.kind == "reserved":
            return self.path in host.claimed
        if (found := host.files.get(self.path)) is None:
            return False
        if self.kind == "link":
            return found.link == self.target
        ours = (self.checksum, self.mode, self.owner, self.group)
        return (found.checksum, found.mode, found.owner, found.group) == ours

    def diff(self, host: Host) -> dict[str, str]:
        """In the form that `--diff` prints. It shows only what anyone on the host may read."""
        found, header = host.files.get(self.path), f"{host.name}:{self.path}"
        if self.kind == "link":
            before, after = f"{found.link}\n" if found else "", f"{self.target}\n"
        elif self.kind == "absent":
            before, after = "(present)\n", ""
        elif self.kind == "reserved":
            before, after = "", "(left to the service to make)\n"
        elif found and found.checksum == self.checksum:
            before = f"{found.owner}:{found.group} {found.mode:04o}\n"
            after = f"{self.owner}:{self.group} {self.mode:04o}\n"
        elif self.kind == "file" and self.mode == 0o644 and not self.path.endswith(".py"):
            before, after = host.text(self.path) or "", self.content or ""
        else:
            before, after = "(old, not shown)\n" if found else "", f"(new {self.kind}, not shown)\n"
        return {"before_header": header, "after_header": header, "before": before, "after": after}


def secret(path: str, content: str) -> Entry:
    return Entry(path, content=content, mode=0o640, group="ray")


def differing(entries: Iterable[Entry], host: Host) -> list[Entry]:
    return [entry for entry in entries if not entry.holds_on(host)]
