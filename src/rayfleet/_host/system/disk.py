"""Reading and writing the host's files. Paths are absolute, as the host sees them."""

from __future__ import annotations

import fcntl
import grp
import hashlib
import os
import pwd
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rayfleet._host.wire import records

ROOT = Path("/")
"""Where `/` is. Tests put a temporary folder here."""


def at(path: str | Path) -> Path:
    """The path to open, for what the functions here do not cover."""
    return ROOT / str(path).lstrip("/")


def exists(path: str | Path) -> bool:
    """Whether anything is there, be it a link that leads nowhere."""
    return os.path.lexists(at(path))


def matching(pattern: str) -> list[str]:
    """The paths that fit a pattern such as `/etc/ray/*`, sorted."""
    return sorted(f"/{path.relative_to(ROOT)}" for path in ROOT.glob(pattern.lstrip("/")))


def read_text(path: str | Path) -> str | None:
    """None if the file cannot be read."""
    with suppress(OSError):
        return at(path).read_bytes().decode(errors="replace")
    return None


def read_map(path: str | Path) -> dict[str, Any]:
    """The JSON object in a file. Empty if the file is missing or damaged."""
    return records.from_json(read_text(path))


def checksum(path: str | Path) -> str | None:
    """The SHA-256 of a file. None if there is none that can be read."""
    if not at(path).is_file():
        return None
    digest = hashlib.sha256()
    with suppress(OSError), at(path).open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
        return digest.hexdigest()
    return None


def free_bytes(path: str | Path) -> int:
    """What an unprivileged user can still write where `path` is, or will be."""
    return shutil.disk_usage(next(up for up in (at(path), *at(path).parents) if up.exists())).free


def owners(path: str | Path) -> tuple[str | None, str | None]:
    """The names of a file's user and group. None for an id that has no name."""
    info = at(path).stat() if at(path).exists() else at(path).lstat()
    user = group = None
    with suppress(KeyError):
        user = pwd.getpwuid(info.st_uid).pw_name
    with suppress(KeyError):
        group = grp.getgrgid(info.st_gid).gr_name
    return user, group


def give(path: str | Path, owner: str, group: str) -> None:
    shutil.chown(at(path), owner, group)


def write(
    path: str | Path, content: str | bytes, mode: int, owner: str = "root", group: str = "root"
) -> None:
    """Replaces a file in one step, never showing it with other permissions or half written."""
    partial = _partial(path)
    descriptor = os.open(at(partial), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            give(partial, owner, group)
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        at(partial).replace(at(path))
    finally:
        at(partial).unlink(missing_ok=True)


def link(path: str | Path, target: str) -> None:
    """Replaces a link in one step."""
    partial = at(_partial(path))
    partial.symlink_to(target)
    partial.replace(at(path))


def _partial(path: str | Path) -> Path:
    """A free name beside a path, for what is to take its place."""
    partial = Path(path).with_name(f".{Path(path).name}.partial")
    at(partial).unlink(missing_ok=True)
    return partial


def remove(path: str | Path) -> None:
    """Removes a file, a link or a whole folder, if it is there."""
    if at(path).is_dir() and not at(path).is_symlink():
        shutil.rmtree(at(path))
    else:
        at(path).unlink(missing_ok=True)


def remove_if_empty(folder: str | Path) -> bool:
    with suppress(OSError):
        at(folder).rmdir()
        return True
    return False


@contextmanager
def locked(path: str, *, wait: bool = True) -> Iterator[None]:
    """Holds a lock that ends with the process. Without `wait`, one that is held is an OSError."""
    os.umask(0o022)
    with at(path).open("w") as lock:
        os.fchmod(lock.fileno(), 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


@contextmanager
def sole_writer(path: str) -> Iterator[None]:
    """Has a run and a daemon take turns at a file that both of them read and replace."""
    folder = os.open(at(path).parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


@contextmanager
def as_service() -> Iterator[None]:
    """Has root act as the service's user, in folders where jobs could lay links for it."""
    os.setegid(grp.getgrnam("ray").gr_gid)
    os.seteuid(pwd.getpwnam("ray").pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
