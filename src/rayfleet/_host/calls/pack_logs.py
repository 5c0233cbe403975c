"""Packs a host's logs and settings into one archive, with the secrets blanked out."""

from __future__ import annotations

import base64
import io
import re
import tarfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, services
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call

_FILE_BYTES = 2 << 20
_FILES_PER_SESSION = 500
_SESSIONS = 2
_SHORTEST_SECRET = 8
_SECRETS_NAME = re.compile(r"PASS|PWD|SECRET|TOKEN$|KEY$|PIN$|CREDENTIAL", re.IGNORECASE)
_ENV_VALUE = re.compile(r'^(\w+)="((?:\\.|[^"\\])*)"$', re.MULTILINE | re.DOTALL)
_EARLIER_TOKEN = rb"\b[0-9a-f]{64}\b"
_PRIVATE_KEY = rb"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+-----END [A-Z ]*PRIVATE KEY-----"


def _secrets() -> re.Pattern[bytes]:
    """What to blank out: the token, keys, and the user's environment, which may come from Vault.

    A short value, such as 1 or true, counts only if its name is that of a secret.
    """
    values, words = (disk.read_text(layout.TOKEN) or "").split(), []
    for name, value in _users_variables():
        if len(value) >= _SHORTEST_SECRET:
            values.append(value)
        elif value and _SECRETS_NAME.search(name):
            words.append(rb"(?<!\w)%s(?!\w)" % re.escape(value.encode()))
    literals = [re.escape(value.encode()) for value in sorted(values, key=len, reverse=True)]
    return re.compile(b"|".join([_PRIVATE_KEY, *literals, _EARLIER_TOKEN, *words]))


def _users_variables() -> Iterator[tuple[str, str]]:
    """The names and values in ray_env and in each app's env."""
    for path in (layout.SERVICE_ENV, layout.WATCH_ENV, *disk.matching(f"{layout.APPS}/*.env")):
        for name, quoted in _ENV_VALUE.findall(disk.read_text(path) or ""):
            yield name, re.sub(r"\\(.)", r"\1", quoted)
    for path in disk.matching(f"{layout.COPIES}/*/env-*/env.json"):
        yield from ((name, str(value)) for name, value in disk.read_map(path).items())


def _logs() -> Iterator[tuple[str, Path]]:
    sessions = [(s.name, s) for s in sorted(Path(layout.TEMP).glob("session_2*"))[-_SESSIONS:]]
    sessions += [("head", s) for s in sorted(Path(layout.HEAD_TEMP).glob("session_2*"))[-1:]]
    for name, session in sessions:
        folder = session.resolve() / "logs"
        # Jobs can write here, and root must not follow their links to other files.
        paths = (*folder.glob("*"), *folder.glob("serve/*"))
        files = [path for path in paths if path.is_file() and path.resolve() == path]
        files.sort(key=lambda path: (path.name.startswith(("worker-", "python-core-")), path.name))
        yield from ((f"{name}/{path.name}", path) for path in files[:_FILES_PER_SESSION])
    calls = Path(layout.GATEWAY_OWN_LOGS, Path(layout.GATEWAY_LOG).name)
    if calls.resolve() == calls:
        yield "gateway/access.log", calls


def _contents() -> Iterator[tuple[str, bytes]]:
    for unit in sorted({layout.SERVICE, *services.ours(Ledger.load())}):
        yield f"{unit}.journal", "\n".join(services.journal(unit, 5000, "short-iso")).encode()
    settings = (*Path(layout.UNITS).glob("ray*.service"), Path(layout.RECORD), Path(layout.LOCK))
    for name, path in (*((path.name, path) for path in settings), *_logs()):
        with suppress(OSError), path.open("rb") as file:
            start = max(0, path.stat().st_size - _FILE_BYTES)
            file.seek(start)
            if start:
                file.readline()  # half a line may hold half a secret
            yield name, file.read(_FILE_BYTES)


def _pack(folder: str) -> bytes:
    secrets, packed = _secrets(), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3) as archive:
        for name, content in _contents():
            clean = secrets.sub(b"[redacted]", content)
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size, member.mtime = len(clean), time.time()
            archive.addfile(member, io.BytesIO(clean))
    return packed.getvalue()


@frozen
class PackLogs(Call[str]):
    """Answers with a tar.gz in Base64, whose files are all in one folder."""

    folder: str

    def run(self) -> str:
        return base64.b64encode(_pack(self.folder)).decode()
