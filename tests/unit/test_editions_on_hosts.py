"""How a host gives drivers, tasks and actors their edition."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from rayfleet._change import host_code
from rayfleet._host.packages import choosing, pinning, plugin, sharing
from rayfleet._host.packages.environments import HOOK
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.editions import KEY, VARIABLE, Editions

NEW, OLD, NAMED = "default@bb.cc", "default@aa", "ml@dd"
KNOWN = Editions([NEW, OLD, NAMED], 2, {"bb": "new", "dd": "named", "aa": "old"})


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "ROOT", tmp_path)
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr(pinning, "_chosen", {})
    monkeypatch.setattr(pinning, "_offering", lambda name, _: "w1,w2")
    for folder in KNOWN.folders.values():
        disk.at(f"{layout.ENVS}/{folder}").mkdir(parents=True)
    disk.at(layout.EDITIONS).write_text(KNOWN.to_json())


@pytest.mark.parametrize(
    ("prefix", "inherited", "edition"),
    [
        (f"{layout.ENVS}/new", None, NEW),
        (f"{layout.ENVS}/old", "default", OLD),
        (f"{layout.ENVS}/new", "default@bb", "default@bb"),
        (f"{layout.ENVS}/named", "ml", NAMED),
        ("/var/lib/ray/tmp/pip/virtualenv", OLD, OLD),
    ],
)
def test_a_job_gets_the_edition_that_its_driver_runs_on(monkeypatch, prefix, inherited, edition):
    if inherited:
        monkeypatch.setenv(VARIABLE, inherited)
    assert choosing.of_driver(prefix) == edition


def test_a_driver_that_cannot_be_given_one_edition_says_so():
    with pytest.raises(RuntimeError, match="Start it again with `ray-run`"):
        choosing.of_driver(f"{layout.ENVS}/forgotten")
    with pytest.raises(ValueError, match="ray-run --env ml"):
        choosing.of_driver(f"{layout.ENVS}/new", "ml")
    with pytest.raises(ValueError, match="These exist: default, ml"):
        choosing.of_driver(f"{layout.ENVS}/new", "lm")
    disk.at(layout.EDITIONS).write_text("")
    with pytest.raises(RuntimeError, match="is missing or damaged"):
        choosing.of_driver(f"{layout.ENVS}/new")


ON_ITS_HOSTS = {"rayfleet/host": "in(w1,w2)"}


@pytest.mark.parametrize(
    ("own", "options", "class_name", "changed"),
    [
        (OLD, {"runtime_env": {"pip": []}}, "", {}),
        (OLD, {"runtime_env": {KEY: "default"}}, "", {"runtime_env": {KEY: OLD}}),
        (
            OLD,
            {"runtime_env": {KEY: "ml"}},
            "",
            {"runtime_env": {KEY: NAMED}, "label_selector": ON_ITS_HOSTS},
        ),
        (NAMED, {"label_selector": {"a": "b"}}, "", {"label_selector": ON_ITS_HOSTS | {"a": "b"}}),
        (NAMED, {"scheduling_strategy": object()}, "", {}),
        (NAMED, {"scheduling_strategy": SimpleNamespace(soft=False)}, "", {}),
        (
            NAMED,
            {"scheduling_strategy": SimpleNamespace(soft=True)},
            "",
            {"label_selector": ON_ITS_HOSTS},
        ),
        (NAMED, {}, "ServeController", {"runtime_env": {KEY: NEW}}),
        (None, {}, "", {}),
        (None, {"runtime_env": {}}, "ServeController", {}),
        (None, {}, "ServeReplica:a:B", {"runtime_env": {KEY: NEW}}),
        (
            None,
            {"runtime_env": {"pip": []}},
            "JobSupervisor",
            {"runtime_env": {"pip": [], KEY: NEW}},
        ),
        (
            None,
            {"runtime_env": {KEY: "ml"}, "label_selector": {"ray.io/node-id": "head"}},
            "JobSupervisor",
            {"runtime_env": {KEY: NAMED}, "label_selector": ON_ITS_HOSTS},
        ),
    ],
)
def test_the_options_of_tasks_and_actors(monkeypatch, own, options, class_name, changed):
    if own:
        monkeypatch.setenv(VARIABLE, own)
    assert pinning.changed_options(options, class_name) == changed


def test_a_worker_and_a_submitted_driver_start_from_the_editions_folder():
    context = SimpleNamespace(env_vars={"A": "b"}, py_executable="the daemons'")
    plugin.modify_context({KEY: OLD}, context)
    assert context.py_executable == f"{layout.ENVS}/old/bin/python"
    assert context.env_vars == {"A": "b", VARIABLE: OLD, "PATH": f"{layout.ENVS}/old/bin:${{PATH}}"}
    with pytest.raises(RuntimeError, match="has missed a run"):
        plugin.modify_context({KEY: "default@ff"}, context)


def test_a_new_environment_shares_files_and_has_scripts_of_its_own(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    files = {"lib/a.py": "a", f"lib/{HOOK}": "", "bin/tool": f"#!{old}/bin/python\n", "own": "old"}
    for name, text in files.items():
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).write_text(text)
    new.mkdir()
    (new / "own").write_text("new")
    sharing.link_packages(old, new, but=HOOK)
    assert (new / "lib/a.py").samefile(old / "lib/a.py")
    assert (new / "bin/tool").read_text() == f"#!{new}/bin/python\n"
    assert (new / "own").read_text() == "new"
    assert not (new / "lib" / HOOK).exists()


def test_an_environment_on_a_processs_path_is_in_use(tmp_path):
    used, unused = tmp_path / "env", tmp_path / "env-1"
    env = {"PATH": f"{used}/bin:{os.defpath}"}
    with subprocess.Popen(["cat"], env=env, stdin=subprocess.PIPE):
        assert sharing.in_use([used, unused]) == {used}


EXTENDED = """
import json, sys
import ray, ray.util.client.server.proxier as proxier
from ray._private.runtime_env import pip, plugin, uv, virtualenv_utils
from ray.serve._private import deployment_scheduler, proxy
from ray.serve._private.request_router import request_router
wrapped = [
    deployment_scheduler.DeploymentScheduler._schedule_replica,
    proxy.HTTPProxy._get_health_or_routes_reponse,
    request_router.LocalityMixin._update_colocated_replica_ids_with_replicas,
    ray._private.worker.connect, ray.remote_function.RemoteFunction._remote,
    ray.actor.ActorClass._remote, ray.util.placement_group, pip.PipPlugin.get_uris,
    uv.UvPlugin.get_uris, proxier.ProxyManager.start_specific_server,
    virtualenv_utils.create_or_get_virtualenv,
]
files = ["rayfleet" in function.__code__.co_filename for function in wrapped]
print(json.dumps([sys.prefix, files, list(plugin.RuntimeEnvPluginManager().plugins)]))
"""


def test_a_python_started_through_the_link_leaves_it_and_extends_the_real_ray(tmp_path):
    """Ray is only imported."""
    venv.create(tmp_path / "env", symlinks=True)
    (tmp_path / "current").symlink_to(tmp_path / "env")
    (tmp_path / "code.zip").write_bytes(host_code.archive())
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    hook = (host_code.FOLDER / "packages" / HOOK).read_text()
    (site / HOOK).write_text(hook.replace(layout.CODE, str(tmp_path / "code.zip")))
    (site / "with-ray.pth").write_text(str(next(Path(sys.prefix).glob("lib/*/site-packages"))))
    printed = subprocess.check_output([tmp_path / "current/bin/python", "-I", "-c", EXTENDED])
    assert json.loads(printed) == [str(tmp_path / "env"), [True] * 11, [KEY]]
