"""What the modules share: running programs, and safe ways to read and write files."""

from __future__ import annotations

import fcntl
import grp
import hashlib
import inspect
import json
import os
import pwd
import shutil
import subprocess
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from . import layout

ADMIN_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])


class HostError(Exception):
    """A step failed; the message says why."""


def run(*argv: object, timeout: float = 120, accept: Container[int] = (0,), **options: Any) -> str:
    words = list(map(str, argv))
    words[0] = shutil.which(words[0], path=ADMIN_PATH) or words[0]
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", timeout=timeout, **options
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HostError(str(error)) from None
    if done.returncode not in accept:
        said = (done.stderr or done.stdout).strip()[-2000:]
        command = " ".join(map(str, argv[:3]))[:200]
        raise HostError(f"{command} exited with {done.returncode}: {said}")
    return str(done.stdout)


def run_script(
    python: str, script: ModuleType, request: Mapping[str, Any], **options: Any
) -> dict[str, Any]:
    """Run one of our files under the cluster's Python, which has Ray and its libraries."""
    source = inspect.getsource(script)
    output = run(python, "-I", "-c", source, input=json.dumps(request), cwd="/", **options)
    return dict(json.loads(output.splitlines()[-1]))


def read_text(path: str | Path) -> str | None:
    try:
        return Path(path).read_bytes().decode(errors="replace")
    except OSError:
        return None


def read_json(path: str | Path) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError):
        return None


def read_map(path: str | Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    data = read_json(path)
    return data if isinstance(data, dict) else {}


def checksum(path: str | Path) -> str | None:
    if not Path(path).is_file():
        return None
    digest = hashlib.sha256()
    with Path(path).open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def free_bytes(path: str | Path) -> int:
    """What an unprivileged user can still write where `path` is, or will be."""
    stats = os.statvfs(next(part for part in (Path(path), *Path(path).parents) if part.exists()))
    return stats.f_bavail * stats.f_frsize


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def write(path: str | Path, content: str, mode: int, group: str = "root", uid: int = 0) -> None:
    """Replace a file in one step, never showing it with other permissions or half written."""
    partial = Path(path).with_name(f".{Path(path).name}.partial")
    partial.unlink(missing_ok=True)
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode())
            file.flush()
            os.fchown(descriptor, uid, grp.getgrnam(group).gr_gid)
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove(path: str | Path) -> None:
    target = Path(path)
    shutil.rmtree(target) if target.is_dir() and not target.is_symlink() else target.unlink(True)


@contextmanager
def as_service() -> Iterator[None]:
    """For work in folders where jobs could lay links for root to follow."""
    os.setegid(grp.getgrnam("ray").gr_gid)
    os.seteuid(pwd.getpwnam("ray").pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


@contextmanager
def exclusively() -> Iterator[None]:
    """Let one run at a time change this host. The lock ends with the process that holds it."""
    os.umask(0o022)
    with Path(layout.RUN_LOCK).open("w") as lock:
        os.fchmod(lock.fileno(), 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
