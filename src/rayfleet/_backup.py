"""A backup: one archive with what a head keeps and nothing else could bring back."""

import gzip
import io
import json
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Self

from rayfleet import _digest
from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._host.calls.read_secrets import Secrets
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.records import Record
from rayfleet._packages.cache import appearing
from rayfleet._packages.lock import Lock

FORMAT = 1
_MANIFEST = "backup.json"
_PATHS = {
    "token": layout.TOKEN,
    "authority.pem": layout.AUTHORITY,
    "lock.json": layout.LOCK,
    "jobs.json": layout.RESTORED_JOBS,
}
_LARGEST = 64 << 20
_DAMAGED = "is no backup, or a damaged one"
_DAMAGE = (OSError, EOFError, zlib.error, tarfile.TarError, ValueError, TypeError, RecursionError)


@frozen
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
            members = _unpack(path)
            manifest = json.loads(members[_MANIFEST])
            if manifest["format"] != FORMAT:
                message = f"{path} has format {manifest['format']}, and this release reads {FORMAT}"
                raise RefusalError(Finding(Code.FORMAT_UNKNOWN, None, message, "Upgrade rayfleet."))
            if not isinstance(manifest["cluster"], str):
                raise ValueError("it names no cluster")
            texts = {name: members[name].decode() for name in _PATHS if name in members}
            if {name: _digest.of_text(text) for name, text in texts.items()} != manifest["sha256"]:
                raise ValueError("a checksum does not match")
            json.loads(texts["lock.json"])
            return cls(manifest["cluster"], {_PATHS[name]: text for name, text in texts.items()})
        except KeyError as error:
            raise _unusable(path, f"{_DAMAGED}: it lacks {error}", hint) from None
        except _DAMAGE as error:
            raise _unusable(path, f"{_DAMAGED}: {error}", hint) from None


def of_head(fleet: Fleet, found: Secrets) -> Backup:
    """Refuses what would not bring the cluster back, since it may replace a backup that would."""
    files, hint = found.files, "Run the site playbook first."
    record = Record.read(files.get(layout.RECORD))
    if not record or record.role != "head":
        raise RefusalError(Finding(Code.HEAD_NOT_READY, fleet.head, "has not been deployed", hint))
    if record.cluster != fleet.settings.name:
        message = f"is the head of the cluster {record.cluster}, not of {fleet.settings.name}"
        raise RefusalError(
            Finding(Code.OTHER_CLUSTER, fleet.head, message, "Correct ray_cluster_name.")
        )
    kept = {layout.LOCK: True, layout.TOKEN: record.auth, layout.AUTHORITY: record.tls}
    needed = [path for path, is_kept in kept.items() if is_kept]
    faults = [f"{path} is missing" for path in needed if path not in files]
    if found.token_flaw in ("empty", "garbled"):
        faults.append(f"{layout.TOKEN} is damaged")
    if layout.UNDERWAY in files:
        faults.append("a change of version or of secrets is under way")
    if faults:
        raise RefusalError(Finding(Code.HEAD_NOT_READY, fleet.head, "; ".join(faults), hint))
    Lock.from_json(files[layout.LOCK], layout.LOCK, fleet.head)
    if json.loads(files.get(layout.RESTORED_JOBS, "{}")).get("records"):
        needed.append(layout.RESTORED_JOBS)
    return Backup(record.cluster, {path: files[path] for path in needed})


def _unpack(path: Path) -> dict[str, bytes]:
    """The contents of the archive's files, by name."""
    # gzip's checksum, which alone covers the manifest, is at the end, where tarfile never reads.
    with gzip.open(path) as packed:
        unpacked = packed.read(_LARGEST + 1)
    if len(unpacked) > _LARGEST:
        raise ValueError("it is too large")
    members = {}
    with tarfile.open(fileobj=io.BytesIO(unpacked), mode="r:") as archive:
        for member in archive:
            if member.name not in (_MANIFEST, *_PATHS):
                continue
            if not member.isfile() or member.issparse():
                raise ValueError(f"its {member.name} is not a plain file")
            members[member.name] = unpacked[member.offset_data : member.offset_data + member.size]
    return members


def _unusable(path: Path, why: str, hint: str) -> RefusalError:
    return RefusalError(Finding(Code.BACKUP_UNUSABLE, None, f"{path} {why}", hint))
