"""A bundle: a wheelhouse with a lock, and a checksum for each file."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from rayfleet import _digest
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._packages.lock import Lock

FORMAT = 1
MANIFEST = "bundle.json"
LOCK = "lock.json"


def check_target(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        hint = "Name a new folder; nothing is overwritten."
        raise RefusalError(Finding(Code.VALUE_INVALID, None, f"{folder} is not empty", hint))


def write(folder: Path, lock: Lock, files: Iterable[Path]) -> None:
    check_target(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        partial = Path(scratch, "bundle")
        partial.mkdir()
        for file in files:
            shutil.copyfile(file, partial / file.name)
        (partial / LOCK).write_text(lock.to_json())
        checksums = {file.name: _digest.of_file(file) for file in sorted(partial.iterdir())}
        manifest = {"format": FORMAT, "sha256": checksums}
        (partial / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        partial.replace(folder)


def open_wheelhouse(folder: Path) -> Lock | None:
    """The lock of a bundle that is whole, or None for a plain folder of wheels."""
    if not folder.is_dir():
        hint = "Correct ray_wheelhouse; a relative path starts at the inventory."
        raise RefusalError(Finding(Code.WHEEL_MISSING, None, f"{folder} is not a folder", hint))
    if not (folder / MANIFEST).exists() and not (folder / LOCK).exists():
        return None
    if faults := _faults(folder):
        message, hint = f"the bundle {folder} is not whole", "Copy it again, or make a new one."
        raise RefusalError(Finding(Code.BUNDLE_DAMAGED, None, message, hint, evidence=faults))
    return Lock.from_json((folder / LOCK).read_text(), str(folder / LOCK))


def _faults(folder: Path) -> tuple[str, ...]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version, checksums = manifest["format"], dict(manifest["sha256"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        return (f"{MANIFEST} cannot be read: {error}",)
    if version != FORMAT:
        message = f"the bundle {folder} has format {version}, and this release reads {FORMAT}"
        raise RefusalError(Finding(Code.FORMAT_UNKNOWN, None, message, "Upgrade rayfleet."))
    faults = [f"{p.name} is not listed" for p in folder.glob("*.whl") if p.name not in checksums]
    for name, checksum in checksums.items():
        if not (folder / name).is_file():
            faults.append(f"{name} is missing")
        elif _digest.of_file(folder / name) != checksum:
            faults.append(f"{name} is damaged")
    return tuple(faults)
