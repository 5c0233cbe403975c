"""Checksums, for comparing files and for naming things after what they are made of."""

import hashlib
import json
from functools import cache
from pathlib import Path


def of_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def of_file(path: Path) -> str:
    info = path.stat()
    return _of_file(path, info.st_size, info.st_mtime_ns)


@cache
def _of_file(path: Path, *_state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short(*parts: object) -> str:
    return of_text(json.dumps(parts, sort_keys=True, default=str))[:10]
