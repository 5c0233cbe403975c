"""Writes a host's planned files in one trip and under one lock, or puts the old ones back."""

from __future__ import annotations

import json
import os
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import environments, host, tls

DOCUMENTATION = """
module: _configure
short_description: Write the files of a Ray node (private to rayfleet)
description: Each file is replaced atomically. What a version change replaces is kept, to go back.
author: The rayfleet maintainers
"""

UNDO = host.OPT / "undo.json"
Entry = Mapping[str, Any]


class _UnloggedModule(AnsibleModule):  # type: ignore[misc]
    """Ansible logs its arguments to the journal, and a nested `no_log` misses multi-line ones."""

    def log(self, msg: str, log_args: object = None) -> None:
        pass


def _apply(entry: Entry) -> None:
    path = Path(entry["path"])
    if entry["kind"] == "absent":
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(True)
    elif entry["kind"] == "folder":
        _note_made([part for part in (path, *path.parents) if not part.exists()])
        path.mkdir(parents=True, exist_ok=True)
        shutil.chown(path, entry["owner"], entry["group"])
        path.chmod(entry["mode"])
    elif entry["kind"] == "link":
        partial = path.with_name(f".{path.name}.partial")
        partial.unlink(missing_ok=True)
        partial.symlink_to(entry["target"])
        partial.replace(path)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        host.write(path, entry["content"], entry["mode"], entry["group"])


def _note_made(folders: list[Path]) -> None:
    """Uninstalling removes the folders that we made, and must know them from the user's."""
    if folders:
        host.OPT.mkdir(parents=True, exist_ok=True)
        made = {*(host.read_json(host.MADE) or []), *map(str, folders)}
        host.write(host.MADE, json.dumps(sorted(made)), 0o644)


def _as_it_is(path: Path) -> Entry:
    if path.is_symlink():
        return {"path": str(path), "kind": "link", "target": str(path.readlink())}
    if not path.exists():
        return {"path": str(path), "kind": "absent"}
    return {
        "path": str(path),
        "kind": "file",
        "content": host.read_text(path),
        "mode": stat.S_IMODE(path.stat().st_mode),
        "group": path.group(),
    }


def _undo_record(env: str) -> dict[str, Entry]:
    record = host.read_json(UNDO) or {}
    return dict(record["entries"]) if record.get("env") == env else {}


def _remember(env: str, entries: list[Entry]) -> None:
    # What an interrupted run remembered is older than what is here now, and wins.
    files = [Path(entry["path"]) for entry in entries if entry["kind"] != "folder"]
    now = {str(path): _as_it_is(path) for path in files if path.is_symlink() or not path.is_dir()}
    host.write(UNDO, json.dumps({"env": env, "entries": {**now, **_undo_record(env)}}), 0o600)


def _secrets(asked: Mapping[str, Any]) -> list[Entry]:
    contents = {}
    if asked["token"]:
        contents[host.TOKEN] = asked["token"]
    issued, key = asked["certificate"], host.read_json(tls.NEXT_KEY)
    if issued and key and key["public"] == issued["public_key"]:  # else another run was faster
        contents[tls.NODE] = key["private"] + issued["certificate"]
        contents[tls.TRUSTED] = issued["authority"]
    return [
        {"path": str(path), "kind": "file", "content": content, "mode": 0o640, "group": "ray"}
        for path, content in contents.items()
    ]


def configure(asked: Mapping[str, Any]) -> list[str]:
    env = asked["env"]
    if asked["go_back"]:
        entries = list(_undo_record(env).values())
    else:
        entries = [*asked["entries"], *_secrets(asked)]
        if env and environments.packages(environments.ENVS / env) is None:
            raise host.HostError(f"another run removed the environment {env}; run this one again")
        if asked["keep_previous"]:
            _remember(env, entries)
    for entry in entries:
        _apply(entry)
    if env and not asked["keep_previous"]:
        UNDO.unlink(missing_ok=True)
    if any(entry["path"] == str(tls.NODE) for entry in entries):
        tls.NEXT_KEY.unlink(missing_ok=True)
    paths = [entry["path"] for entry in entries]
    if any(path.startswith(f"{host.UNITS}{os.sep}") for path in paths):
        host.run("systemctl", "daemon-reload")
    return paths


def main() -> None:
    entry = {
        "path": {"type": "str", "required": True},
        "kind": {"type": "str", "choices": ["file", "folder", "link", "absent"]},
        "content": {"type": "str", "no_log": True},
        "target": {"type": "str"},
        "mode": {"type": "int"},
        "owner": {"type": "str"},
        "group": {"type": "str"},
    }
    module = _UnloggedModule(
        argument_spec={
            "entries": {"type": "list", "elements": "dict", "options": entry, "default": []},
            "env": {"type": "str"},
            "token": {"type": "str", "no_log": True},
            "certificate": {"type": "dict"},
            "keep_previous": {"type": "bool", "default": False},
            "go_back": {"type": "bool", "default": False},
        },
    )
    try:
        with host.exclusively():
            paths = configure(module.params)
    except (host.HostError, OSError) as error:
        module.fail_json(f"Could not write the configuration: {error}")
    module.exit_json(changed=bool(paths), paths=paths)


if __name__ == "__main__":
    main()
