"""Hosts as the first release left them. `first_release` has what it wrote for INVENTORY."""

import json
import shlex
from pathlib import Path

import pytest

from module_utils import environments, host, layout, ledger
from rayfleet._plan.observed import Environment, File
from tests.unit.model.machine import Process

FILES = Path(__file__).parent / "first_release"
APP = f"{layout.UNITS}/ray-app-a.service"
INVENTORY = {
    "ray_head_storage": "disk",
    "ray_apps": {"a": {"command": "python a.py"}},
    "ray_extra_path": ["/usr/local/cuda/bin"],
    "ray_service_groups": ["video"],
    "ray_writable_paths": ["/srv/out"],
    "ray_temp_dir": "/srv/a",
    "ray_spill_dir": "/srv/b",
    "ray_gpus": [],
    "ray_resources": {"slot": 2, "CPU": 3},
    "ray_labels": {"rack": "a"},
    "ray_env": {"A": "b"},
}


@pytest.fixture
def old(bare):
    """The head runs on those files, under a supervisor that notes only checksums."""
    bare.variables["head"] = dict(INVENTORY)
    head = bare.deployed().world["head"]
    for path in (layout.UNIT, layout.RECORD, layout.CLIENT_ENV, APP):
        head.put(path, (FILES / Path(path).name).read_text())
    for path in (layout.SERVICE_ENV, layout.app_env("a")):
        head.put(path, (FILES / Path(path).name).read_text(), 0o640, group="ray")
    line = head.text(layout.UNIT).partition("ExecStart=")[2].partition("\nEnvironment")[0]
    command = shlex.split(line.replace("\\\n", " "))
    env = command[0].removesuffix("/bin/python")
    (built,) = head.envs.values()
    head.envs = {Path(env).name: Environment(built.packages, built.contents, built.wheels)}
    head.files[layout.CURRENT] = File(0o755, "root", "root", env)
    was = head.process
    head.process = Process(was.number, command, was.record, was.token, False, None, was.joined)
    read = (layout.UNIT, layout.RECORD, layout.CLIENT_ENV, layout.SERVICE_ENV, layout.TOKEN)
    head.put(layout.STARTED, json.dumps({path: head.files[path].checksum for path in read}))
    return bare


def test_a_newer_release_restarts_no_node_and_no_app(old):
    assert "the app" not in old.told()
    assert old.restarted_by() == set()
    assert old.plan().phases == []
    assert old.run().codes == {("head", "restart-pending")}


@pytest.mark.parametrize("upgraded_first", [False, True])
@pytest.mark.parametrize("variable", sorted(INVENTORY.keys() - {"ray_apps"}))
def test_any_real_edit_still_restarts_such_a_node(old, variable, upgraded_first):
    if upgraded_first:
        old.deployed()
    del old.variables["head"][variable]
    assert "head" in old.restarted_by()


def test_what_it_made_is_listed_and_nothing_else(tmp_path, monkeypatch):
    for name, value in vars(layout).items():
        if isinstance(value, str) and value.startswith("/"):
            monkeypatch.setattr(layout, name, f"{tmp_path}{value}")
    monkeypatch.setattr(layout, "INPUTS", [layout.TOKEN, layout.CLIENT_ENV])
    env = f"{layout.ENVS}/ray2.61.0-python3.11.2-0123456789"
    ours = {
        layout.UNIT: (FILES / "ray.service").read_text(),
        layout.RECORD: (FILES / "node.json").read_text(),
        layout.TOKEN: "secret",
        layout.MADE: json.dumps([layout.HOME]),
        f"{env}/rayfleet-uses.txt": "ray-2.61.0-py3-none-any.whl\n",
        f"{layout.WHEELS}/ray-2.61.0-py3-none-any.whl": "",
        f"{layout.TEMP}/session_1": "",
    }
    theirs = [
        f"{layout.ENVS}/mine/x",
        f"{layout.WHEELS}/p.whl",
        f"{layout.HOME}/data",
        f"{layout.ETC}/tls/mine.key",
    ]
    for path, text in (ours | dict.fromkeys(theirs, "")).items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    listed = ledger.Ledger.load()
    assert [path for path in (*ours, *theirs) if listed.owns(path)] == list(ours)
    assert layout.HOME in listed.folders
    assert environments.Manifest.of(Path(env)).contents == Path(env).name
    with pytest.raises(host.HostError, match="whl is someone else's"):
        listed.claim(theirs[1])
