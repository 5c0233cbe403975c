"""Starts an app that has a source, a schedule or a Serve config: `launcher.py NAME [--retire]`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import layout
import scheduling
import serving
from board import Board
from serve_api import Serve


def enter(name: str, spec: Mapping[str, Any]) -> None:
    """Readies this process to run the command, whose tasks and actors then import the source."""
    variables = {"PYTHONPATH": spec["source"]} if spec["source"] else {}
    job = {"metadata": {layout.APP_MARK: name}, "runtime_env": {"env_vars": variables}}
    os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"] = json.dumps(job)
    os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"  # the app's own runtime_env has the last word
    if spec["source"]:
        paths = filter(None, (spec["source"], os.environ.get("PYTHONPATH")))
        os.environ["PYTHONPATH"] = ":".join(paths)
    os.chdir(spec["working_dir"] or spec["source"] or layout.HOME)


def main(name: str, *flags: str) -> int:
    spec, board = json.loads(Path(layout.app_spec(name)).read_bytes()), Board(name)
    if "--retire" in flags:
        if spec["serve"]:
            Serve(spec["serve"]).put(name, None)
        board.clear()
        return 0
    if spec["serve"]:
        return serving.Keeper(board, spec).run()
    board.shelve(spec["copies"])
    enter(name, spec)
    if not spec["schedule"]:
        os.execvp(spec["command"][0], spec["command"])
    return scheduling.run_if_due(board, spec["schedule"], spec["command"])


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # Ray's client threads take their time to end
