"""Turns an entry of `ray_files` into a version that the controller has, under its lock."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rayfleet._declare.files import Model, Source
from rayfleet._declare.spec import Fleet
from rayfleet._features.files import downloading, indexing
from rayfleet._features.files.indexing import Indexed, SourceError
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.files import Catalog, Lock, items
from rayfleet._packages import bundle

IN_A_BUNDLE = "files"
BUNDLED_LOCKS = "files.json"


@frozen
class Obtained:
    lock: Lock
    indexed: Indexed


def declared(fleet: Fleet, hosts: Iterable[str]) -> dict[str, Source]:
    """All that these hosts have, by name."""
    entries = (entry for host in hosts for entry in fleet.nodes[host].files.items())
    return {name: source for name, source in entries if source}


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Turns what is wrong with a source into a refusal."""

    def refusal(code: Code, cause: str, hint: str) -> RefusalError:
        return RefusalError(Finding(code, None, f"ray_files[{name}]: {cause}", hint, subject=name))

    try:
        yield
    except downloading.DownloadError as error:
        raise refusal(Code.DOWNLOAD_FAILED, error.cause, error.hint) from None
    except SourceError as error:
        raise refusal(Code.VALUE_INVALID, error.cause, error.hint) from None
    except (OSError, sqlite3.Error) as error:
        hint = "Correct that on this machine; a relative path starts at the inventory."
        raise refusal(Code.VALUE_INVALID, str(error), hint) from None


def bundled_locks(wheelhouse: Path | None) -> Mapping[str, Lock] | None:
    """None if no bundle is in use."""
    if not wheelhouse or not bundle.is_bundle(wheelhouse):
        return None
    path = wheelhouse / BUNDLED_LOCKS
    found = Catalog.read(path.read_text(errors="replace")) if path.exists() else None
    return found.locks if found else {}


def obtain(name: str, source: Source, lock: Lock | None, wheelhouse: Path | None) -> Obtained:
    """`lock` is the name's last one, which counts as far as the source is still the same."""
    with refusing(name):
        if isinstance(source.origin, Path):
            return _local(source.origin, source)
        if wheelhouse and (locks := bundled_locks(wheelhouse)) is not None:
            return _bundled(name, source, locks.get(name), wheelhouse)
        found = _downloaded(source.origin, source, lock)
        if lock and lock.declaration == source.checksum and lock.version != found.lock.version:
            cause = "its source no longer gives the files that the cluster has locked"
            raise SourceError(cause, "To take the new ones, give their sha256 or their commit.")
        return found


def _local(path: Path, source: Source) -> Obtained:
    if source.sha256 and path.is_dir():
        raise SourceError("sha256 is for a single file, and this is a folder", "Take it out.")
    indexed = indexing.index(path, source.include)
    _check_checksum(indexed, source)
    return Obtained(Lock(indexed.version, source.checksum), indexed)


def _check_checksum(indexed: Indexed, source: Source) -> None:
    first = next(items(indexing.index_of(indexed.version)))
    if source.sha256 not in (None, first.sha256):
        raise downloading.wrong_checksum(first.sha256)


def _downloaded(origin: Model | str, source: Source, lock: Lock | None) -> Obtained:
    if isinstance(origin, str):
        indexed = indexing.index(downloading.from_url(origin, source))
        _check_checksum(indexed, source)
        return Obtained(Lock(indexed.version, source.checksum), indexed)
    commit = lock.commit if lock and lock.model == str(origin) else None
    folder = downloading.from_hub(origin, source, commit)
    indexed = indexing.index(folder, source.include, links_may_leave=True)
    return Obtained(Lock(indexed.version, source.checksum, str(origin), folder.name), indexed)


def _bundled(name: str, source: Source, lock: Lock | None, wheelhouse: Path) -> Obtained:
    if not lock or lock.declaration != source.checksum:
        cause = f"the bundle {wheelhouse} does not have it as it is declared"
        raise SourceError(cause, "Make a new bundle.")
    indexed = indexing.index(wheelhouse / IN_A_BUNDLE / name)
    if indexed.version != lock.version:
        message = f"the files of {name} in the bundle {wheelhouse} are not whole"
        raise RefusalError(Finding(Code.BUNDLE_DAMAGED, None, message, "Copy the bundle again."))
    return Obtained(lock, indexed)
