"""What one step of a run hands to the next.

Each task runs in a process of its own. Registered results would carry secrets into `-v` output
and make every host read the whole fleet; these are files in the private folder that Ansible makes
for the run and deletes after it, and a host's task reads only its own.
"""

import pickle
import shutil
from collections.abc import Mapping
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


def has(kind: str, host: str = "") -> bool:
    return (folder(kind) / f"{host}.pickle").exists()


def get(kind: str, host: str = "") -> Any:
    """None if no step has put it there."""
    return pickle.loads((folder(kind) / f"{host}.pickle").read_bytes()) if has(kind, host) else None


def put_all(kind: str, by_host: Mapping[str, object]) -> None:
    """In place of all that there was of this kind."""
    shutil.rmtree(folder(kind))
    for host, value in by_host.items():
        put(kind, value, host)


def get_all(kind: str) -> dict[str, Any]:
    return {path.stem: pickle.loads(path.read_bytes()) for path in sorted(folder(kind).iterdir())}


def tell_playbook(**values: object) -> None:
    """Plain values for the task files, which see them as `__ray_run`."""
    put("playbook", (get("playbook") or {}) | values)
