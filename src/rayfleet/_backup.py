"""A backup: one archive with what a head keeps and nothing else could bring back."""

import io
import json
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from rayfleet import _digest
from rayfleet import _layout as layout
from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._packages.cache import appearing
from rayfleet._packages.lock import Lock
from rayfleet._plan.stored import Record

FORMAT = 1
_MANIFEST = "backup.json"
_PATHS = {"token": layout.TOKEN, "authority.pem": layout.AUTHORITY, "lock.json": layout.LOCK}
_LARGEST = 64 << 20


@dataclass(frozen=True)
class Backup:
    cluster: str
    files: Mapping[str, str] = field(repr=False)
    """By their path on a head."""

    def write(self, path: Path) -> None:
        if path.exists() and Backup.read(path, "Name a new file.").cluster != self.cluster:
            raise _unusable(path, "is a backup of another cluster", "Name a new file.")
        texts = {name: self.files[p] for name, p in _PATHS.items() if p in self.files}
        checksums = {name: _digest.of_text(text) for name, text in texts.items()}
        manifest = json.dumps({"format": FORMAT, "cluster": self.cluster, "sha256": checksums})
        try:
            with appearing(path) as partial, tarfile.open(partial, "w:gz") as archive:
                partial.chmod(0o600)
                for name, text in {_MANIFEST: manifest, **texts}.items():
                    member = tarfile.TarInfo(name)
                    member.size, member.mode = len(text.encode()), 0o600
                    archive.addfile(member, io.BytesIO(text.encode()))
        except OSError as error:
            raise _unusable(path, f"cannot be written: {error}", "Name another file.") from None

    @classmethod
    def read(cls, path: Path, hint: str = "Name a whole archive that `backup` wrote.") -> Self:
        try:
            with tarfile.open(path, "r:gz") as archive:
                manifest = json.loads(_text(archive, _MANIFEST))
                if manifest["format"] != FORMAT:
                    message = (
                        f"{path} has format {manifest['format']}, and this release reads {FORMAT}"
                    )
                    raise RefusalError(
                        Finding(Code.FORMAT_UNKNOWN, None, message, "Upgrade rayfleet.")
                    )
                texts = {name: _text(archive, name) for name in manifest["sha256"]}
            if {name: _digest.of_text(text) for name, text in texts.items()} != manifest["sha256"]:
                raise ValueError("a checksum does not match")
            return cls(manifest["cluster"], {_PATHS[name]: text for name, text in texts.items()})
        except (
            OSError,
            EOFError,
            zlib.error,
            tarfile.TarError,
            ValueError,
            KeyError,
            TypeError,
        ) as error:
            raise _unusable(path, f"is no backup, or a damaged one: {error}", hint) from None


def of_head(fleet: Fleet, found: Mapping[str, Any]) -> Backup:
    """Refuses what would not bring the cluster back, since it may replace a backup that would."""
    files, hint = found["files"], "Run the site playbook first."
    record = Record.read(files.get(layout.RECORD))
    if not record or record.role != "head":
        raise RefusalError(Finding(Code.HEAD_NOT_READY, fleet.head, "has not been deployed", hint))
    if record.cluster != fleet.settings.name:
        message = f"is the head of the cluster {record.cluster}, not of {fleet.settings.name}"
        raise RefusalError(
            Finding(Code.OTHER_CLUSTER, fleet.head, message, "Correct ray_cluster_name.")
        )
    needed = [layout.LOCK, *[layout.TOKEN] * record.auth, *[layout.AUTHORITY] * record.tls]
    faults = [f"{path} is missing" for path in needed if path not in files]
    faults += [f"{layout.TOKEN} is damaged"] * (found["token_flaw"] in ("empty", "garbled"))
    faults += ["a change of version or of secrets is under way"] * (layout.UNDERWAY in files)
    if faults:
        raise RefusalError(Finding(Code.HEAD_NOT_READY, fleet.head, "; ".join(faults), hint))
    Lock.from_json(files[layout.LOCK], layout.LOCK, fleet.head)
    return Backup(record.cluster, {path: files[path] for path in needed})


def _text(archive: tarfile.TarFile, name: str) -> str:
    file = archive.extractfile(name)
    return file.read(_LARGEST).decode() if file else ""


def _unusable(path: Path, why: str, hint: str) -> RefusalError:
    return RefusalError(Finding(Code.BACKUP_UNUSABLE, None, f"{path} {why}", hint))
