import json
import runpy
from dataclasses import replace

import pytest

from module_utils import host as host_module
from module_utils import tls
from rayfleet._collection import NODE_ROLE
from rayfleet._plan import layout
from rayfleet._plan.install import unusable_libraries
from rayfleet._plan.observed import File, Unit
from rayfleet._plan.templates import argument, environment_file
from tests.unit.planning import NAMES, Paper, changing, content, restarting


@pytest.fixture
def running():
    return Paper().apply()


def test_bare_hosts_all_start_at_once_and_a_second_plan_is_empty():
    paper = Paper()
    first = paper.plan()
    assert restarting(first) == set(NAMES)
    assert not any(host.in_batch for host in first.hosts.values())
    assert changing(paper.apply().plan()) == set()


def test_the_built_in_resources_become_flags():
    paper = Paper()
    paper.variables["w1"]["ray_resources"] = {
        "CPU": 0,
        "object_store_memory": "25%",
        "none": 0,
        "slot": {"per": {"memory": "10GiB"}},
    }
    unit = content(paper.plan(), "w1")
    for expected in (
        "--address=192.0.2.10:6379",
        "--node-ip-address=192.0.2.11",
        "--num-cpus=0",
        f"--object-store-memory={16 << 30}",
        """--resources='{"slot": 6}'""",
        f"--labels=rayfleet/host=w1,rayfleet/memory={64 << 30}",
    ):
        assert f"    {expected} \\\n" in unit


def test_the_head_does_not_phone_home():
    unit = content(Paper().plan(), "head")
    assert "--disable-usage-stats" in unit
    assert "RAY_USAGE_STATS_REPORT_URL=disabled" in unit


def test_one_edit_restarts_one_worker_in_a_batch(running):
    running.variables["w2"]["ray_resources"] = {"a": 1}
    running.jobs = ["01000000"]
    plan = running.plan()
    assert changing(plan) == {"w2"}
    assert plan.hosts["w2"].in_batch
    assert not plan.together


def test_a_limited_run_writes_the_same_unit(running):
    running.variables["w2"]["ray_resources"] = {"a": 1}
    limited = running.plan(["w2"], left_out=["head", "w1"])
    assert content(limited, "w2") == content(running.plan(), "w2")


def test_a_restart_is_owed_until_the_service_has_read_the_new_files(running):
    running.variables["w1"]["ray_env"] = {"A": "b"}
    plan = running.apply(restart=False).plan()
    assert plan.hosts["w1"].reasons == ["restart Ray: ray_env changed"]


def test_a_hand_edit_that_never_ran_is_put_right_with_no_restart(running):
    running.alter_file("head", layout.UNIT, checksum="edited")
    plan = running.plan()
    assert (changing(plan), restarting(plan)) == ({"head"}, set())


def test_a_service_that_systemd_started_from_a_stale_unit_is_restarted(running):
    running.alter_unit("w1", command=[*running.hosts["w1"].unit().command, "--x"])
    assert restarting(running.plan()) == {"w1"}


def test_a_head_that_keeps_its_state_in_memory_takes_all_along(running):
    running.variables["head"]["ray_labels"] = {"a": "b"}
    assert restarting(running.plan()) == set(NAMES)
    running.jobs = ["01000000"]
    assert running.refusals() == {("head", "jobs-running")}
    running.shared["ray_interrupt_jobs"] = True
    assert running.plan().together


@pytest.mark.parametrize(
    ("state", "needs_stopping"),
    [("active", True), ("activating", True), ("inactive", False), ("failed", False)],
)
def test_only_what_runs_or_may_start_is_wound_down(running, state, needs_stopping):
    running.alter_unit("head", state="inactive")
    running.alter_unit("w1", state=state)
    plan = running.plan()
    assert plan.together
    assert restarting(plan) == set(NAMES)
    assert [plan.hosts[name].wind_down.node for name in NAMES] == [False, needs_stopping, True]
    running.alter_unit("w2", state="inactive")
    assert running.plan().winds_down == needs_stopping


def test_only_the_libraries_that_cannot_be_imported_are_left_uncompiled():
    assert unusable_libraries(["ray", "pyarrow", "starlette"]) == []
    assert unusable_libraries(["ray", "PyArrow"]) == ["ray/serve"]
    assert {"ray/data", "ray/serve"} < set(unusable_libraries(["ray"]))


def test_a_restart_has_systemd_read_a_changed_drop_in_first(running):
    for name in ("w1", "w2"):
        running.variables[name]["ray_env"] = {"A": "b"}
    running.alter_unit("w1", needs_reload=True)
    hosts = running.plan().hosts
    assert (hosts["w1"].reload, hosts["w2"].reload) == (True, False)


def test_a_head_with_disk_storage_restarts_alone():
    paper = Paper()
    paper.shared["ray_head_storage"] = "disk"
    paper.apply().variables["head"]["ray_labels"] = {"a": "b"}
    paper.jobs = ["01000000"]
    assert restarting(paper.plan()) == {"head"}


def test_a_version_change_takes_every_host_and_can_go_back(running):
    running.shared["ray_version"] = "2.60.0"
    assert running.plan().can_go_back
    assert running.refusals(["head", "w1"], left_out=["w2"]) == {("w2", "whole-cluster-needed")}
    assert running.refusals(["head", "w1"]) == {("w2", "whole-cluster-needed")}
    assert running.apply(restart=False).plan().can_go_back  # as after a killed run


def test_secrets_can_be_rotated_past_a_lost_host_but_not_under_a_limit(running):
    plan = running.plan(["head", "w1"], verb="rotate")
    assert plan.hosts["head"].token == plan.hosts["w1"].token
    assert len(plan.hosts["w1"].token) == 64
    refusals = running.refusals(["head", "w1"], left_out=["w2"], verb="rotate")
    assert refusals == {("w2", "whole-cluster-needed")}
    running.shared["ray_auth_token"] = "the-token"
    assert running.refusals(verb="rotate") == {("head", "value-invalid")}


def test_no_secret_is_in_a_diff_or_a_reason():
    paper = Paper()
    app = {"command": "python app.py", "env": {"KEY": "hush3"}}
    paper.shared |= {"ray_auth_token": "hush1", "ray_env": {"KEY": "hush2"}, "ray_apps": {"a": app}}
    shown = [(host.diff, host.reasons) for host in paper.plan().hosts.values()]
    assert "hush" not in json.dumps(shown)


def test_the_default_users_are_only_added_to_and_declared_ones_are_exact(running):
    accounts = running.hosts["w1"].accounts
    running.alter("w1", accounts=replace(accounts, ssh_user="colleague"))
    assert running.plan().hosts["w1"].members == [["--add", "colleague"]]
    running.variables["w1"]["ray_users"] = ["alice"]
    assert running.plan().hosts["w1"].members == [["--add", "alice"], ["--delete", "ops"]]


def test_an_app_changes_with_no_restart_of_ray_and_others_units_are_left(running):
    theirs = {f"{layout.UNITS}/ray-app-theirs.service": File(0o644, "root", "root", text="[Unit]")}
    head = running.hosts["head"]
    running.alter(
        "head",
        files={**head.files, **theirs},
        units={**head.units, "ray-app-theirs.service": Unit()},
    )
    running.shared["ray_apps"] = {"a": {"command": ["python", "a b.py"]}}
    plan = running.plan()
    assert restarting(plan) == set()
    assert plan.hosts["head"].apps.restart == ["ray-app-a.service"]
    assert plan.hosts["head"].apps.remove == []
    assert "ray-run python 'a b.py'" in content(plan, "head", f"{layout.UNITS}/ray-app-a.service")


def test_the_first_format_of_a_nodes_record_is_read():
    text = """{"cluster": "ray", "name": "head", "role": "head", "address": "192.0.2.10",
        "head_ip": "192.0.2.10", "head_port": 7000, "version": "2.61.0", "python": "3.11.2",
        "auth": false, "tls": false, "storage": "memory", "ports": {"gcs": 7000},
        "temp_dir": null, "spill_dir": null, "drain_seconds": 30, "format": 1}"""
    paper = Paper()
    paper.shared["ray_auth"] = False
    paper.alter("head", files={layout.RECORD: File(0o644, "root", "root", text=text)})
    assert "--address=192.0.2.10:7000" in content(paper.plan(["w1"]), "w1")
    paper.alter_file("head", layout.RECORD, text=text.replace('"format": 1', '"format": 2'))
    assert paper.refusals() == {("head", "format-unknown")}


def test_the_supervisor_records_the_files_that_the_plan_compares():
    housekeeping = runpy.run_path(str(NODE_ROLE / "files/housekeeping.py"))
    assert set(housekeeping["INPUTS"]) == set(layout.INPUTS)


def test_the_modules_and_the_plan_agree_on_where_things_live():
    shared = ("ETC", "OPT", "HOME", "UNITS", "TOKEN", "CURRENT")
    assert [str(getattr(host_module, n)) for n in shared] == [getattr(layout, n) for n in shared]
    assert (str(tls.NODE), str(tls.TRUSTED)) == (layout.NODE_PEM, layout.CA_PEM)


@pytest.mark.parametrize(
    ("word", "quoted"),
    [("--port=1", "--port=1"), ("", "''"), (";", "';'"), ("--a=%h $x\\'", "--a='%%h $$x\\\\\\''")],
)
def test_quoting_for_systemd(word, quoted):
    assert argument(word) == quoted


def test_quoting_for_an_environment_file():
    assert environment_file({"B": '$"\\', "A": ""}) == 'A=""\nB="\\$\\"\\\\"\n'
