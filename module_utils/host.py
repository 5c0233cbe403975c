"""What the modules share: where things live on a host, and safe ways to change them."""

from __future__ import annotations

import fcntl
import grp
import hashlib
import inspect
import json
import os
import subprocess
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

ETC = Path("/etc/ray")
OPT = Path("/opt/ray")
HOME = Path("/var/lib/ray")
UNITS = Path("/etc/systemd/system")
TOKEN = ETC / "token"
CURRENT = OPT / "current"
MADE = OPT / "made.json"
ACCOUNT_COMMENT = "rayfleet service account"


class HostError(Exception):
    """A step failed; the message says why."""


def run(*argv: object, timeout: float = 120, accept: Container[int] = (0,), **options: Any) -> str:
    words = list(map(str, argv))
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", timeout=timeout, **options
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HostError(str(error)) from None
    if done.returncode not in accept:
        said = (done.stderr or done.stdout).strip()[-2000:]
        raise HostError(f"{' '.join(words[:3])} exited with {done.returncode}: {said}")
    return str(done.stdout)


def run_script(
    python: Path, script: ModuleType, request: Mapping[str, Any], **options: Any
) -> dict[str, Any]:
    """Run one of our files under the cluster's Python, which has Ray and its libraries."""
    source = inspect.getsource(script)
    output = run(python, "-I", "-c", source, input=json.dumps(request), cwd="/", **options)
    return dict(json.loads(output.splitlines()[-1]))


def read_text(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def free_bytes(path: Path) -> int:
    """What an unprivileged user can still write where `path` is, or will be."""
    stats = os.statvfs(next(part for part in (path, *path.parents) if part.exists()))
    return stats.f_bavail * stats.f_frsize


def write(path: Path, content: str, mode: int, group: str = "root") -> None:
    """Replace a file in one step, never showing it with other permissions or half written."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(content)
        file.flush()
        os.fchown(descriptor, 0, grp.getgrnam(group).gr_gid)
        os.fchmod(descriptor, mode)
        os.fsync(descriptor)
    partial.replace(path)


@contextmanager
def exclusively() -> Iterator[None]:
    """Let one run at a time change this host. The lock ends with the process that holds it."""
    os.umask(0o022)
    with Path("/run/rayfleet.lock").open("w") as lock:
        os.fchmod(lock.fileno(), 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
