"""The real playbooks, over a connection that a model of the hosts answers."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from rayfleet._host.distribution import MissingPackages
from rayfleet._host.wire import layout
from rayfleet._packages import caddy, valkey
from tests.unit.model.world import Fault, World
from tests.unit.package_site import build_wheel

ROOT = Path(__file__).parents[2]
ROLES = [
    {"hosts": group, "gather_facts": False, "roles": [f"rayfleet.cluster.{group}"]}
    for group in ("ray_head", "ray_worker")
]


class Scripted:
    """The head h0 and two workers, whose addresses come from one template."""

    def __init__(self, folder):
        self.folder = folder
        self.world = World(["m0", "m1", "m2"], folder)
        self.hosts = {"h0": {}, "h1": {}, "h2": {}}
        self.heads = 1
        self.shared = {
            "ansible_connection": "scripted",
            "ansible_host": "m{{ inventory_hostname[1:] }}",
            "ansible_python_interpreter": "python3",
            "scripted_world": "{{ inventory_dir }}/world",
            "ray_wheelhouse": "wheels",
            "ray_tls": True,
            "ray_serial": 1,
        }

    def play(self, name="site", *arguments, **options):
        playbook = name if name.endswith(".json") else f"rayfleet.cluster.{name}"
        return " ".join(self.run("ansible-playbook", playbook, *arguments, **options).split())

    def run(self, program, *arguments, ok=True, **environment):
        heads, workers = list(self.hosts)[: self.heads], list(self.hosts)[self.heads :]
        groups = {
            "all": {"vars": self.shared},
            "ray_head": {"hosts": {name: self.hosts[name] for name in heads}},
            "ray_worker": {"hosts": {name: self.hosts[name] for name in workers}},
        }
        (self.folder / "hosts.json").write_text(json.dumps(groups))
        self.world.watch()
        (self.folder / "world").write_bytes(pickle.dumps(self.world))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("ANSIBLE_")}
        ours = {
            "ANSIBLE_CONNECTION_PLUGINS": str(ROOT / "tests/unit/model/connection_plugins"),
            "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml",
            "PYTHONPATH": str(ROOT),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }
        command = [Path(sys.executable).parent / program, *arguments, "-i", "hosts.json"]
        done = subprocess.run(
            [*command, "-e", "__ray_settle_seconds=0"],
            cwd=self.folder,
            env=inherited | ours | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (done.returncode == 0) == ok, done.stdout
        self.status = done.returncode
        self.world = pickle.loads((self.folder / "world").read_bytes())
        return done.stdout

    def doing(self, *kinds):
        """The machines that did any of these, in the order in which they did."""
        return [host for host, *done in self.world.trips if set(kinds) & set(done)]


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    site = Scripted(tmp_path_factory.mktemp("scripted"))
    for release in (
        "ray-2.60.0",
        "ray-2.61.0",
        "pip-1",
        "uv-1",
        "cryptography-1",
        "requests-2.32.3",
    ):
        build_wheel(site.folder / "wheels", release)
    site.first_output, site.first_trips = site.run("rayfleet", "apply", "--yes"), site.world.trips
    return site


@pytest.fixture
def site(deployed, tmp_path):
    copy = pickle.loads(pickle.dumps(vars(deployed)))
    site = Scripted(tmp_path)
    vars(site).update(copy, folder=tmp_path)
    for machine in site.world.machines.values():
        machine.move_to(tmp_path)
    shutil.copytree(deployed.folder / "wheels", tmp_path / "wheels")
    return site


def test_the_head_signs_for_all_although_its_address_is_a_template(deployed):
    assert [trip[0] for trip in deployed.first_trips if "Sign" in trip] == ["m0"]
    assert "matches the inventory: all 3 nodes" in deployed.first_output


def test_a_first_deploy_is_told_in_a_few_lines_that_end_with_what_to_do_next(deployed):
    lines = deployed.first_output.splitlines()
    assert len(lines) <= 25
    assert any(line.startswith("==> Prepare: h0, h1, h2, sending ") for line in lines)
    assert lines[-2:] == [
        "Run a job:           ssh m0 ray-run python - < job.py",
        "Open the dashboard:  rayfleet connect -i hosts.json",
    ]


def test_plan_lists_what_would_end_and_apply_does_not_end_it_unasked(site):
    site.shared["ray_protect_work"] = False
    site.hosts["h1"] = {"ray_labels": {"rack": "a"}}
    site.world.run_actor("kept", "m1")
    (phase,) = json.loads(site.run("rayfleet", "plan", "--format=json"))["phases"]
    assert (phase["hosts"], phase["stops"]) == (["h1"], ["h1"])
    assert "label rack: unset -> a" in phase["reasons"]["h1"]
    assert phase["ends"] == ["the actor kept of class Counter on h1 (Ray will not restart it)"]
    assert "Agree to it with --yes" in site.run("rayfleet", "apply", ok=False)
    assert not site.doing("Start")


@pytest.mark.parametrize("command", [["plan"], ["apply"], ["apply", "--yes"]], ids=" ".join)
def test_what_would_end_an_actor_is_refused_and_the_plan_is_still_shown(site, command):
    site.hosts["h1"] = {"ray_labels": {"rack": "a"}}
    site.world.run_actor("kept", "m1")
    plan, refusal = site.run("rayfleet", *command, ok=False).split("[actors-running] h1")
    assert plan.count("1. Restart batch 1 of 1: h1") == 1
    assert "ray_interrupt_jobs" in refusal
    assert not site.doing("Start")


def test_a_plans_detailed_exit_code_tells_no_change_from_a_change_and_from_a_refusal(site):
    plan = partial(site.run, "rayfleet", "plan", "--detailed-exitcode")
    assert "Nothing to change." in plan()
    site.hosts["h1"] = {"ray_labels": {"rack": "a"}}
    plan(ok=False)
    assert site.status == 2
    site.world.run_actor("kept", "m1")
    plan(ok=False)
    assert site.status == 1


def test_a_package_managers_failed_connection_is_not_taken_for_the_hosts(site):
    site.world["m1"].alter(MissingPackages, names=["ffmpeg"])
    said = site.play("site", "-e", "ansible_package_use=apt", ok=False)
    assert '[action-failed] h1: failed in "Prepare": Failed to connect to the mirror' in said
    assert "host-unreachable" not in said


def test_what_waited_for_a_system_package_is_planned_and_done_in_the_same_run(site):
    site.world.image("m3")
    site.world["m3"].alter(MissingPackages, names=["python3"])
    site.world["m3"].alter(python=None)
    site.hosts |= {"h1": {"ray_env": {"A": "b"}}, "h2": {"ray_env": {"A": "b"}}, "h3": {}}
    said = site.play("site", "-e", "ansible_package_use=apt scripted_has_mirror=true")
    assert said.index("Install system packages]") < said.index("Restart batch 2 of 2]")
    assert site.doing("Start") == ["m3", "m1", "m2"]
    assert "matches the inventory: all 4 nodes" in said


def test_a_failure_is_told_once_and_with_no_warning_beside_it(site):
    site.hosts["h1"] = {"ray_env": {"BROKEN": "1"}}
    assert site.run("rayfleet", "apply", ok=False).count("[service-crashing] h1") == 1
    said = site.play(ok=False)
    assert said.count("[service-crashing] h1") == 1
    assert "warning" not in said.lower()


def test_nothing_to_change_is_one_trip_and_a_look_at_the_cluster(site):
    assert "changed=1" not in site.play()
    assert sorted(site.world.trips) == [
        ("m0", "Observe"),
        ("m0", "ReadCluster"),
        ("m1", "Observe"),
        ("m2", "Observe"),
    ]


def test_check_mode_tells_the_phases_and_changes_nothing(site):
    site.hosts["h1"] = {"ray_resources": {"tracker2": 6}, "ray_env": {"A": "b"}}
    site.shared["ray_protect_work"] = False
    site.hosts["h2"] = {"ray_pip_packages": ["requests"]}
    site.world.run_actor("kept", "m1")
    said = site.play("site", "--check", "--diff")
    for expected in (
        "1. Prepare: h0, h1, h2 h2: + requests 2.32.3",
        "Restart batch 1 of 1: h1",
        "h1: tracker2: 0 -> 6 h1: ray_env changed",
        "restarts h1 ends the actor kept of class Counter on h1 (Ray will not",
        """+ --resources='{"tracker2": 6}'""",
    ):
        assert expected in said
    assert {call for _, call in site.world.trips} == {"Observe", "ReadCluster"}


@pytest.mark.parametrize("more", [[], ["--diff"]])
def test_check_mode_counts_each_host_that_would_change_once(site, more):
    site.world.image("m3")
    site.hosts |= {"h1": {"ray_resources": {"tracker2": 6}}, "h3": {}}
    recap = re.findall(r"(h\d) : ok=\d+ changed=(\d)", site.play("site", "--check", *more))
    assert dict(recap) == {"h0": "1", "h1": "1", "h2": "0", "h3": "1"}  # h0 signs for h3


def test_check_mode_names_no_task_once_for_each_host(site):
    site.hosts["h1"] = {"ray_resources": {"tracker2": 6}}
    banners = re.findall(r"TASK \[(.*?)\]", site.play("site", "--check"))
    assert banners.count("rayfleet.cluster.ray_node : Show the hosts that would change") == 1
    assert max(map(banners.count, banners)) < len(site.hosts)


def test_check_mode_counts_bare_hosts_as_it_looks_at_them(site):
    for name in site.world.machines:
        site.world.image(name)
    said = site.play("site", "--check")
    assert re.findall(r"h\d : ok=\d+ changed=(\d)", said) == ["1"] * len(site.hosts)
    assert "Show the hosts" not in said


def test_a_limited_run_has_the_head_sign_and_keep_the_lock(site):
    site.world["m2"].remove(layout.NODE_PEM)
    site.hosts["h2"] = {"ray_pip_packages": ["requests"]}
    assert "As declared: h2 (1 of" in site.play("site", "--limit", "h2")
    assert (site.doing("Sign"), site.doing("Start")) == (["m0"], ["m2"])
    assert "requests" in site.world["m0"].text(layout.LOCK)


def test_standbys_outside_a_run_get_the_clusters_files_and_one_that_fails_stops_nothing(site):
    site.world.image("m3")
    site.heads, site.hosts["h3"] = 3, {}
    (site.folder / f"wheels/valkey-{valkey.VERSION}-x86_64.tar.gz").touch()
    site.play()
    site.hosts["h3"] = {"ray_pip_packages": ["requests"]}
    site.world.faults = [Fault("fails", "m2", "Write")]
    said = site.play("site", "--limit", "h3")
    assert "h2: gets the cluster's files in a later run, not now: No space left" in said
    assert "As declared: h3 (1 of" in said
    has_it = {name: "requests" in site.world[name].text(layout.LOCK) for name in ("m0", "m1", "m2")}
    assert has_it == {"m0": True, "m1": True, "m2": False}
    assert {site.world[name].text(layout.EDITIONS) for name in has_it} == {
        site.world["m0"].text(layout.EDITIONS)
    }
    assert "lease" not in site.play("site", "--limit", "h3", "-e", "__ray_lease_wait_seconds=0")
    assert "requests" in site.world["m2"].text(layout.LOCK)


def test_a_worker_that_vanishes_in_its_batch_stops_the_rollout(site):
    site.world.faults = [Fault("vanishes", "m1", "Start")]
    said = site.play("restart", "--limit", "ray_worker", ok=False)
    assert site.doing("Start") == ["m1"]
    assert 'The rollout stopped in "Restart batch 1 of 2". Their turn did not come: h2.' in said
    assert "[host-unreachable] h1" in said


def test_a_failed_install_tells_only_its_true_cause(site):
    site.shared["ray_pip_packages"] = ["requests"]
    site.world.faults = [Fault("fails", "m1", "Build")]
    said = site.play(ok=False)
    assert '[action-failed] h1: failed in "Prepare": No space left' in said
    assert "host-unreachable" not in said


def test_a_failed_version_is_explained_and_taken_back(site):
    site.shared["ray_version"] = "2.60.0"
    site.hosts["h2"] = {"ray_env": {"BROKEN": "1"}}
    said = site.play(ok=False)
    assert "went back to Ray 2.61.0, and are up" in said
    assert "[service-crashing] h2" in said
    assert site.world.up() == {"m0", "m1", "m2"}


def test_workers_stop_first_whatever_the_strategy(site):
    assert "Stopped: h1, h2, h0." in site.play("stop", ANSIBLE_STRATEGY="free")
    assert site.doing("Stop")[-1] == "m0"
    assert site.world.up() == set()


def test_the_roles_plan_as_site_does(site):
    (site.folder / "roles.json").write_text(json.dumps(ROLES))
    site.hosts["h0"] = {"ray_head_storage": "disk"}
    site.play("roles.json")
    assert "changed=1" not in site.play()
    assert not site.doing("Write", "Start")


def test_an_optional_host_that_is_off_is_a_warning(site):
    site.hosts["h2"] = {"ray_optional": True}
    site.world["m2"].power_off()
    for playbook in ("site", "verify"):
        assert "[host-off] h2" in site.play(playbook)


def test_rebooting_and_removing(site):
    site.play("reboot")
    assert site.doing("Reboot") == ["m1", "m2", "m0"]
    site.world["m2"].power_off()
    assert "h2: was not cleaned" in site.play("remove_workers", "-e", "ray_remove=h1,h2")
    assert site.doing("Uninstall") == ["m1"]


def test_a_syntax_error_is_named_with_its_place(site):
    (site.folder / "group_vars").mkdir()
    (site.folder / "group_vars/all.yml").write_text("ray_tls: true\nray_labels: {a: [}\n")
    assert "group_vars/all.yml:2:" in site.play(ok=False)


def test_what_the_inventory_says_to_no_effect_is_a_warning(site):
    site.hosts["h1"] = {"ray_object_manager_port": 7000}
    for playbook in ("site", "verify"):
        assert "[variable-unknown] h1: ray_object_manager_port" in site.play(playbook)


def test_a_bundle_is_made_for_what_the_head_and_the_workers_are_seen_to_be(site):
    site.hosts["h0"] = {"ray_pip_packages": ["requests"]}
    assert "for x86_64-glibc2.36-python3.11\n" in site.run("rayfleet", "bundle", "out")
    assert list((site.folder / "out").glob("requests-*.whl"))


def test_a_plan_counts_the_warnings_that_it_leaves_out(site):
    site.hosts["h1"] = {"ray_object_manager_port": 7000}
    site.hosts["h2"] = {"ray_worker_num_gpus": 1}
    said = site.run("rayfleet", "plan")
    assert said.count("warning [variable-unknown]") == 1
    assert "\n  and 1 more of this kind\n" in said


def test_apply_ends_with_the_gateway_and_trust_prints_its_authority(site):
    key = "a-key-that-no-output-may-show"
    assert "no head has a gateway" in site.run("rayfleet", "trust", ok=False)
    (site.folder / f"wheels/caddy-{caddy.VERSION}-x86_64.tar.gz").touch()
    build_wheel(site.folder / "wheels", "jinja2-1")  # for the status page
    site.shared |= {"ray_gateway": True, "ray_gateway_keys": {"bob": {"key": key, "may": "submit"}}}
    said = site.play("site", "--check", "--diff", "-vvv")
    said += site.run("rayfleet", "apply", "--yes", "-vvvv")
    assert "RAY_API_SERVER_ADDRESS=https://m0:8443/ray" in said
    assert "ray job submit --verify gateway.pem" in said
    assert key not in said
    trusted = site.run("rayfleet", "trust")
    assert trusted.count("BEGIN") == 1
    assert site.world["m0"].text(layout.GATEWAY_PEM).endswith(trusted)
