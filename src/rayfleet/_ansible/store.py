"""What one step of a run hands to the next.

Each task runs in a process of its own. Registered results would carry secrets into `-v` output
and make every host read the whole fleet; these are files in the private folder that Ansible makes
for the run and deletes after it, and a host's task reads only its own.
"""

import pickle
import shutil
from pathlib import Path
from typing import Any

from ansible import constants


def folder(*parts: str) -> Path:
    path = Path(constants.DEFAULT_LOCAL_TMP, "rayfleet", *parts)
    path.mkdir(parents=True, exist_ok=True)
    return path


def clear() -> None:
    shutil.rmtree(folder())


def put(kind: str, value: object, host: str = "") -> None:
    (folder(kind) / f"{host}.pickle").write_bytes(pickle.dumps(value))


def get(kind: str, host: str = "") -> Any:
    """None if no step has put it there."""
    path = folder(kind) / f"{host}.pickle"
    return pickle.loads(path.read_bytes()) if path.exists() else None
