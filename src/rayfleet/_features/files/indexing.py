"""Lists and checksums the files of a source on the controller, reading only those that changed.

The lists are kept in SQLite, so a million files take no more memory than ten.
"""

import hashlib
import os
import sqlite3
import stat
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

from rayfleet import _digest
from rayfleet._host.files.store import checksum
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.files import Item, Version, items
from rayfleet._packages.cache import cache_folder

MOST_FILES = 10_000_000
_JOINED = """
    SELECT path, found.stamp, size, known.stamp, sha256
    FROM found LEFT JOIN known USING (path) ORDER BY path
"""


class SourceError(Exception):
    """A source cannot be used."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(cause)
        self.cause, self.hint = cause, hint


@frozen
class Indexed:
    """A version that the controller has."""

    version: str
    facts: Version
    folder: Path
    """Where the paths in its index start."""


def index_of(version: str) -> Path:
    return cache_folder("indexes", version)


def was_indexed(top: Path) -> bool:
    return _checksums_of(top).exists()


def _checksums_of(top: Path) -> Path:
    return cache_folder("checksums", f"{_digest.short(top)}.sqlite")


def index(top: Path, include: Collection[str] = (), *, links_may_leave: bool = False) -> Indexed:
    """Of a folder, or of a single file as if a folder held it alone."""
    folder = top if top.is_dir() else top.parent
    for path in (_checksums_of(top), index_of("any")):
        path.parent.mkdir(parents=True, exist_ok=True)
    found = _walk(top, include, links_may_leave) if top.is_dir() else [(top.name, _plain(top))]
    with (
        closing(sqlite3.connect(_checksums_of(top), timeout=3600, isolation_level=None)) as known,
        tempfile.TemporaryDirectory(dir=index_of("any").parent) as scratch,
    ):
        known.executescript("""
            PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS known (path PRIMARY KEY, stamp, sha256);
            CREATE TEMPORARY TABLE found (path PRIMARY KEY, stamp, size);
            BEGIN;
        """)
        rows = ((os.fsencode(path), _stamp(info), info.st_size) for path, info in found)
        known.executemany("INSERT INTO found VALUES (?, ?, ?)", rows)
        try:
            version, facts = _write(_items(known, folder), Path(scratch, "index"))
        finally:
            known.commit()  # so that a run that is interrupted need not read those files again
        Path(scratch, "index").replace(index_of(version))
    return Indexed(version, facts, folder)


def _stamp(info: os.stat_result) -> str:
    return f"{info.st_ino} {info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}"


def _items(known: sqlite3.Connection, folder: Path) -> Iterator[Item]:
    for raw, stamp, size, known_stamp, sha256 in known.execute(_JOINED):
        path = os.fsdecode(raw)
        if stamp != known_stamp:
            sha256 = checksum(folder / path)
            if _stamp((folder / path).stat()) != stamp:
                raise SourceError(f"{folder / path} is being written", "Wait until it is complete.")
            known.execute("REPLACE INTO known VALUES (?, ?, ?)", (raw, stamp, sha256))
        yield Item(path, size, sha256)


def _write(listed: Iterator[Item], target: Path) -> tuple[str, Version]:
    size = count = 0
    digest = hashlib.sha256()
    with target.open("wb") as file:
        for item in listed:
            file.write(line := item.line().encode())
            digest.update(line)
            size, count = size + item.size, count + 1
    if not count:
        raise SourceError("it has no file, or none that fits include", "Correct that.")
    if count > MOST_FILES:
        cause = f"its {count:,} files are more than the limit of {MOST_FILES:,}"
        raise SourceError(cause, "Split it, or pack small files into larger ones.")
    return digest.hexdigest(), Version(size, count, target.stat().st_size)


def _walk(
    top: Path, include: Collection[str], links_may_leave: bool
) -> Iterator[tuple[str, os.stat_result]]:
    """Each file with its path from `top`. A link counts as what it leads to."""
    patterns = [f"{pattern}*" if pattern.endswith("/") else pattern for pattern in include]
    real_top = top.resolve()

    def walk(
        folder: Path, prefix: str, above: tuple[Path, ...]
    ) -> Iterator[tuple[str, os.stat_result]]:
        if (real := folder.resolve()) in above:
            raise SourceError(f"the link {folder} leads in a circle", "Remove it.")
        with os.scandir(folder) as entries:
            for entry in entries:
                path, is_folder = f"{prefix}{entry.name}", entry.is_dir()
                if patterns and not is_folder and not any(fnmatchcase(path, p) for p in patterns):
                    continue
                if entry.is_symlink() and not links_may_leave:
                    _refuse_to_leave(Path(entry.path), real_top)
                if is_folder:
                    yield from walk(Path(entry.path), f"{path}/", (*above, real))
                else:
                    yield path, _plain(entry)

    return walk(top, "", ())


def _refuse_to_leave(link: Path, top: Path) -> None:
    if not Path(os.path.realpath(link)).is_relative_to(top):
        cause = f"the link {link} leads outside the source, to {link.readlink()}"
        raise SourceError(cause, "Put what it leads to in its place, or remove it.")


def _plain(file: Path | os.DirEntry[str]) -> os.stat_result:
    if not stat.S_ISREG((info := file.stat()).st_mode):
        cause = f"{os.fspath(file)} is neither a file nor a folder"
        raise SourceError(cause, "Move it out of the source.")
    return info


def bytes_beyond(version: str, others: Collection[str]) -> int:
    """How much of a version is in none of these others. The controller has all their indexes."""
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE blobs (sha256 PRIMARY KEY, size)")
        for other in others:
            had = ((item.sha256,) for item in items(index_of(other)))
            scratch.executemany("INSERT OR IGNORE INTO blobs VALUES (?, 0)", had)
        new = ((item.sha256, item.size) for item in items(index_of(version)))
        scratch.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", new)
        return int(scratch.execute("SELECT sum(size) FROM blobs").fetchone()[0])
