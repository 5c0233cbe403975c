import pytest

from lab.system import SHARED
from tests.molecule.clusters import DEFAULT, HEAD_ONLY, SMALL
from tests.molecule.harness import (
    changed_hosts,
    codes,
    driver,
    lab,
    listing,
    meanwhile,
    restarted,
    root,
    running,
    ssh,
    starts,
    until,
    words,
)
from tests.molecule.load import keepers

pytestmark = pytest.mark.cluster(SMALL)

IDLE_JOB = "import ray; ray.init(); print('ready'); input()"
APP = {"sleeper": {"command": "sleep infinity"}}
STORED = "cd /etc/ray; cat token tls/*.pem; cat lock.json ca/authority.pem 2>/dev/null; true"
SPILLING = """
import ray
ray.init()
fill = ray.remote(resources={"slot2": 1}, max_retries=0)(lambda: bytes(60 << 20))
kept = [fill.remote() for _ in range(5)]
ray.wait(kept, num_returns=5, fetch_local=False)
print("ready")
input()
size = ray.remote(resources={"slot2": 1})(lambda data: len(data))
print("bytes", sum(ray.get(size.remote(one), timeout=60) for one in kept))
"""
USERS_UNIT = """
[Unit]
After=ray.service
[Service]
ExecStart=sleep infinity
[Install]
WantedBy=multi-user.target
"""


@pytest.mark.cluster(HEAD_ONLY, deployed=False)
def test_a_newer_rayfleet_restarts_nothing_and_cleans_up_after_the_older(site, release):
    hosts = ("head", "worker1")
    pristine = {host: listing(host) for host in hosts}
    site.list_workers("worker1")
    site.set("all", ray_tls=True, ray_apps=APP, ray_firewall=True)
    site.set("worker1", ray_resources={"slot1": 1}, ray_spill_dir="/srv/spill", ray_drain_seconds=1)
    site.using(release).play()
    pids, before = keepers(a={"slot1": 1}), starts(*hosts)

    def stored():
        app = root("head", "systemctl show ray-app-sleeper -P InvocationID")
        return app, [root(host, STORED) for host in hosts]

    was = stored()
    site.play()
    assert changed_hosts(site.play()) == restarted(before) == set()
    assert (stored(), keepers(a={})) == (was, pids)
    assert codes(site.verify(), "worker1") == {"restart-pending"}

    site.set("all", ray_protect_work=False)
    for version, restarts in (("2.0.0", set()), ("2.1.0", {"worker1"})):
        site.set("worker1", ray_pip_packages=[f"iniconfig=={version}"])
        site.play()
        assert restarted(before) == restarts
    assert codes(site.verify(), "worker1") == set()
    site.play("uninstall", "-e", "ray_confirm=lab")
    assert {host: listing(host) for host in hosts} == pristine


@pytest.mark.drill
def test_the_head_is_reached_by_its_own_templated_address_and_user(site):
    number = "{'head': 0, 'worker1': 1, 'worker2': 2}[inventory_hostname]"
    root("head", "echo 'alice ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/alice")
    site.set(
        "all", ray_tls=True, ansible_user="{{ 'alice' if inventory_hostname == 'head' else 'ops' }}"
    )
    for host in SMALL.hosts:
        site.set(host, ansible_host=f"10.77.0.1{{{{ {number} }}}}")
    site.play()
    root("worker2", "rm /etc/ray/tls/node.pem")
    root("head", "rm /etc/sudoers.d/ops")
    site.play("site", "--limit", "worker2")
    assert root("worker2", "ls /etc/ray/ca", expect=2) == ""


@pytest.mark.looks
def test_a_machine_under_another_hosts_name_is_refused(site):
    site.set("worker2", ansible_host="worker1")
    assert "[address-shared] worker2: is the same machine as worker1" in site.refused()
    site.set("worker1", ansible_host="10.77.0.12")
    assert "[wrong-machine] worker1: the machine that answers is worker2" in site.refused()


@pytest.mark.drill
@pytest.mark.cluster(DEFAULT)
def test_a_pending_job_or_a_head_that_cannot_tell_refuses_a_restart(site):
    site.set("all", ray_protect_work=False)
    gcs = "$(pgrep -x gcs_server)"
    submit = """ray job submit --no-wait --submission-id=later --entrypoint-resources='{"x": 1}'"""
    until(lambda: root("head", "ss -Hltn sport = :52365"))
    ssh("head", f"ray-run {submit} -- true")
    assert "the pending job later" in site.refused("restart")
    # The supervisor may have ended the silent GCS by then.
    with meanwhile("head", f"kill -STOP {gcs}", f"kill -CONT {gcs} || true"):
        assert "[work-unknown] head" in site.refused("restart")


@pytest.mark.drill
def test_guards_hold_while_the_heads_record_is_cut_short_and_it_is_repaired(site):
    before = starts(*SMALL.hosts)
    with running(IDLE_JOB):
        root("head", "truncate --size 40 /etc/ray/node.json")
        assert "[jobs-running] head" in site.refused("restart")
        assert codes(site.verify(expect=1)) == {"file-damaged"}
        site.set("head", ray_drain_seconds=7)
        assert "/etc/ray/node.json is missing or damaged" in words(site.play())
    assert restarted(before) == set()
    assert '"drain_seconds": 7' in root("head", "cat /etc/ray/node.json")


@pytest.mark.drill
def test_a_host_that_goes_silent_on_an_open_connection_is_given_up(site):
    site.play()
    lab("unplug", "worker1")
    assert "[host-unreachable] worker1" in words(site.play(expect="failure", timeout=90))


@pytest.mark.drill
def test_an_upgrade_that_is_killed_after_the_switch_still_goes_back_whole(site):
    site.set("all", ray_firewall=True, ray_apps=APP)
    site.play()
    rules = root("worker1", "nft --stateless list ruleset")
    site.set("all", ray_version="2.60.0", ray_firewall=False, ray_apps=None)
    site.set("worker2", ray_env={"RAY_memory_usage_threshold": "2"})
    site.kill_during("verify", 0, after=": Switch over]")
    assert root("head", "ray-run ray --version").endswith("2.60.0")
    assert "went back to Ray 2.61.0, and are up" in words(site.play(expect="failure"))
    assert root("worker1", "nft --stateless list ruleset") == rules
    assert root("head", "systemctl is-active ray-app-sleeper") == "active"
    assert "2.61.0" in driver("import ray; ray.init(); print(ray.__version__)", "worker2")


@pytest.mark.drill
def test_hosts_that_share_a_folder_leave_each_others_spilled_objects(site):
    for host in ("worker1", "worker2"):
        site.set(host, ray_spill_dir=SHARED, ray_temp_dir=SHARED)
    site.set("all", ray_serial=2)
    site.play()
    with running(SPILLING) as job:
        spilled = root("worker1", f"find {SHARED} -path '*ray_spilled_objects*' -type f")
        assert spilled
        site.play("remove_workers", "-e", "ray_remove=worker1")
        root("worker2", f"ls {' '.join(spilled.split())}")
    assert f"bytes {300 << 20}" in job.output


@pytest.mark.drill
def test_a_users_unit_may_follow_ray_and_a_worker_with_no_head_boots(site):
    root(
        "worker1", "cat > /etc/systemd/system/mine.service; systemctl enable mine", stdin=USERS_UNIT
    )
    lab("power-off", *SMALL.hosts)
    lab("power-on", "worker1", "worker2")
    state = "systemctl is-active multi-user.target ray mine; true"
    until(lambda: root("worker2", state).split()[:2] == ["active", "activating"], 20)
    until(lambda: root("worker1", state).split()[::2] == ["active", "active"])
    lab("power-on", "head")
    site.heals()
    assert "ordering cycle" not in root("worker1", "journalctl -b")
