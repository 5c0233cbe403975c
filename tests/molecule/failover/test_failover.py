import random
import time
from contextlib import contextmanager

import pytest
import yaml

from lab import heads
from lab.heads import HEADS, witnessed
from tests.molecule.clusters import SMALL, THREE_HEADS
from tests.molecule.harness import (
    BIN,
    codes,
    driver,
    finding,
    lab,
    meanwhile,
    restarted,
    root,
    run,
    ssh,
    starts,
    until,
    words,
)

pytestmark = pytest.mark.cluster(THREE_HEADS)

ALL = (*HEADS, "worker1")
KEEPER = """
import ray
ray.init(namespace="witness")
print(ray.get(ray.get_actor("keeper").pid.remote()))
"""
WORK_ON_THE_HEAD_NODE = """
import time, ray
from ray.job_submission import JobSubmissionClient
ray.init()
(head,) = (n["NodeID"] for n in ray.nodes() if n["Alive"] and n["NodeName"] == "(head)")
client, nodes = JobSubmissionClient(), []
for _ in range(8):
    job = client.submit_job(entrypoint="true")
    while not (info := client.get_job_info(job)).status.is_terminal():
        time.sleep(0.2)
    assert info.status == "SUCCEEDED", info
    nodes.append(info.driver_node_id)
class Where:
    def node(self):
        return ray.get_runtime_context().get_node_id()
for options in [{"num_cpus": 0}] * 12 + [{}] * 4:
    actor = ray.remote(Where).options(**options).remote()
    nodes.append(ray.get(actor.node.remote()))
print(nodes.count(head))
"""
STRAND_A_JOB = """
import json, time, ray
from ray.experimental.internal_kv import _internal_kv_put
ray.init()
job = {"status": "PENDING", "entrypoint": "true", "start_time": int(time.time() * 1000)}
_internal_kv_put("_ray_internal_job_info_stranded", json.dumps(job), namespace="job")
"""
STRANGER = """
import socket, ssl
context = ssl.create_default_context()
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
for port in (6481, 6482):
    for wrap in (context.wrap_socket, lambda plain: plain):
        try:
            connection = wrap(socket.create_connection(("head", port), 5))
            connection.send(b"PING\\r\\n")
            print(connection.recv(5))
        except OSError:
            print("refused")
"""


def other_than(*hosts):
    return next(head for head in HEADS if head not in hosts)


def store(host, command):
    cli = "/opt/ray/valkey/*/bin/valkey-cli -s /var/lib/ray/store/valkey.sock"
    return root(host, f"{cli} {command}", expect=None)


def leaders(hosts=HEADS):
    return [host for host in hosts if root(host, "ls /run/ray-head", expect=None)]


def list_heads(site, *names):
    """The other hosts that the inventory has become workers."""
    path = site.path / "hosts.yml"
    inventory = yaml.safe_load(path.read_text())
    groups = inventory["all"]["children"]
    hosts = groups["ray_head"]["hosts"] | groups["ray_worker"]["hosts"]
    groups["ray_head"]["hosts"] = {name: hosts.pop(name) for name in names}
    groups["ray_worker"]["hosts"] = hosts
    path.write_text(yaml.safe_dump(inventory, sort_keys=False))


@contextmanager
def work_goes_on():
    with witnessed() as witness:
        pid = witness.ask("tally")["pid"]
        yield witness
        tally = witness.ask("tally")
    assert (tally["failures"], tally["pid"]) == ([], pid)
    assert tally["calls"] > 20


def survive(witness, blow, leader):
    since = time.monotonic()
    blow.strike(leader)
    print(blow.name, witness.recovery(since, via=other_than(leader)))


def test_work_goes_on_through_a_power_cut_of_the_leader_and_a_handover(site):
    report = site.heals()
    first = report["leader"]
    assert (list(report["hosts"]), report["findings"]) == (list(ALL), [])
    assert "PONG" not in driver(STRANGER, "worker1")
    nodes = starts(*set(ALL) - {first})
    with work_goes_on() as witness:
        survive(witness, heads.POWER_CUT, first)
        report = site.verify(expect=1)
        assert report["leader"] not in (first, None)
        assert finding(report, "majority-at-risk")["severity"] == "warning"
        assert "standby-down" in codes(report, first)

        heads.POWER_CUT.mend(first)
        assert site.heals()["leader"] == report["leader"]
        lost = witness.ask("tally")["lost_writes"]
        assert f"{first} leads" in site.play("move_head", "-e", f"ray_leader={first}").output
        assert witness.ask("tally")["lost_writes"] == lost
    assert leaders() == [first]
    assert restarted(nodes) == set()


def test_a_leader_that_is_cut_off_takes_no_more_writes_and_ends_its_head(site):
    old = site.heals()["leader"]
    assert store(old, "SET before x") == "OK"
    heads.CUT_OFF.strike(old)
    until(lambda: "gcs_server" not in heads.processes_of(old))
    (new,) = until(lambda: leaders(set(HEADS) - {old}), 120)
    assert store(new, "SET after x") == "OK"
    heads.CUT_OFF.mend(old)
    assert store(old, "SET stray x") != "OK"
    assert site.heals()["leader"] == new
    assert store(old, "MGET before after stray").split() == ["x", "x"]
    assert leaders() == [new]


@pytest.mark.drill
def test_work_keeps_off_the_heads_own_node_and_a_job_that_cannot_start_fails(site):
    old = site.heals()["leader"]
    assert driver(WORK_ON_THE_HEAD_NODE, old).split()[-1] == "0"
    driver(STRAND_A_JOB, old)
    heads.HEAD_STOPPED.strike(old)
    site.play("move_head", "-e", f"ray_leader={(new := other_than(old))}")
    until(lambda: "failed" in ssh(new, "ray-run ray job status stranded", expect=None).output)
    heads.HEAD_STOPPED.mend(old)


@pytest.mark.drill
def test_a_closed_gcs_port_is_told_and_a_full_disk_passes_the_lead_on(site):
    old = site.heals()["leader"]
    table = (
        "nft add table inet test; nft 'add chain inet test in {type filter hook input priority 0;}'"
    )
    rule = "nft add rule inet test in iifname != lo tcp dport 6379 tcp flags syn drop"
    with meanwhile(old, f"{table}; {rule}", "nft delete table inet test"):
        until(lambda: "port-blocked" in codes(site.verify(expect=None), old))
    with work_goes_on() as witness:
        root(old, "mount -t tmpfs -o size=4k,uid=$(id -u ray) full /var/lib/ray/head")
        root(old, "cp /dev/zero /var/lib/ray/head/filler", expect="failure")
        survive(witness, heads.GCS_KILLED, old)
    assert "is full" in finding(site.verify(expect=1), "standby-down")["message"]


@pytest.mark.drill
def test_the_good_copy_is_kept_and_a_loss_must_be_accepted(site):
    store(site.heals()["leader"], "SET kept x")
    site.play("stop")
    root("head", "rm -r /var/lib/ray/store")
    site.play()
    assert [store(head, "GET kept") for head in HEADS] == ["x"] * 3

    root("head2", "systemctl stop ray-store; rm -r /var/lib/ray/store/appendonlydir")
    lab("power-off", *HEADS)
    lab("power-on", "head2", "head3")
    until(lambda: "ray_accept_loss" in str(site.verify(expect=None)["findings"]))
    assert "ray_accept_loss=true" in site.refused()
    site.play("site", "-e", "ray_accept_loss=true", expect="failure")  # to name the dead head
    assert store(until(lambda: leaders(["head2", "head3"]))[0], "GET kept") == "x"
    lab("power-on", "head")
    site.heals()


@pytest.mark.drill
@pytest.mark.cluster(THREE_HEADS, deployed=False)
def test_three_heads_of_the_last_release_are_taken_over_as_they_run(site, release):
    site.using(release).play()
    pids = "pgrep -x 'gcs_server|raylet|valkey-server'"
    before = {host: root(host, pids) for host in ALL}
    with work_goes_on() as witness:
        site.play()
        assert {host: root(host, pids) for host in ALL} == before
        report = site.heals()
        assert codes(report) == {"restart-pending"}
        for head in HEADS:
            root(head, "! grep -q /tmp/tmp /opt/ray/valkey/*/lib/libcrypto.so.3")
        survive(witness, heads.STORE_WIPED, report["leader"])
        site.heals()


@pytest.mark.drill
def test_killed_parts_and_a_second_failover_cost_no_work(site):
    site.heals()
    with work_goes_on() as witness:
        for blow in (heads.GCS_KILLED, heads.STORE_KILLED, heads.POWER_CUT, heads.POWER_CUT):
            survive(witness, blow, leader := site.heals()["leader"])
            blow.mend(leader)
        site.heals()


@pytest.mark.drill
@pytest.mark.parametrize("blow", [heads.CUT_OFF, heads.FROZEN], ids=lambda blow: blow.name)
def test_a_leader_that_is_away_for_two_minutes_is_replaced_and_rejoins(site, blow):
    old = site.heals()["leader"]
    with work_goes_on() as witness:
        since = time.monotonic()
        survive(witness, blow, old)
        if blow is heads.CUT_OFF:  # it has ended its own head by now
            assert not heads.processes_of(old) & {"gcs_server"}
        (new,) = leaders(set(HEADS) - {old})
        time.sleep(max(0, since + 120 - time.monotonic()))
        blow.mend(old)
        assert site.heals()["leader"] == new
    assert leaders() == [new]


@pytest.mark.drill
def test_a_head_leads_again_after_its_gcs_is_killed_as_it_starts(site):
    kill, runs = "kill -KILL $(pgrep -x gcs_server)", "pgrep -x gcs_server"
    again = f"while {runs}; do sleep 0.05; done; until {runs}; do sleep 0.05; done; sleep 0.5"
    root(old := site.heals()["leader"], f"{kill}; {again}; {kill}")
    since = time.monotonic()
    until(leaders, 120)
    print("a head leads after", time.monotonic() - since)
    assert int(root(old, "systemctl show ray-head -P NRestarts")) >= 2  # it gave up that start
    assert site.heals()["leader"]


@pytest.mark.drill
def test_a_standbys_loss_a_hiccup_and_saturated_cpus_cause_no_failover(site):
    leader = site.heals()["leader"]
    gcs = root(leader, "pgrep -x gcs_server")
    with work_goes_on():
        for _ in range(3):
            lab("unplug", leader, "--for=2")
            time.sleep(4)
        root(leader, "for n in $(seq 8); do timeout 15 sh -c 'while :; do :; done' & done; wait")
        lab("power-off", standby := other_than(leader))
        time.sleep(10)
        lab("power-on", standby)
        assert site.heals()["leader"] == leader
    assert root(leader, "pgrep -x gcs_server") == gcs


@pytest.mark.drill
def test_the_cluster_returns_by_itself_after_the_loss_of_two_heads_and_of_all_hosts(site):
    leader = site.heals()["leader"]
    with witnessed() as witness:
        pid = witness.ask("tally")["pid"]
    lab("power-off", *(lost := (leader, other_than(leader))))
    said = until(lambda: "no-leader" in codes(r := site.verify(expect=None)) and r)
    assert "it takes 2 heads, and 1 can be heard" in finding(said, "no-leader")["message"]
    lab("power-on", *lost)
    site.heals()
    assert driver(KEEPER, "worker1").split()[-1] == str(pid)

    heads.cut_power_leaving_zeros(*HEADS)
    lab("power-off", "worker1")
    lab("power-on", *ALL)
    site.heals(180)
    assert driver(KEEPER, "head2").split()[-1].isdecimal()


@pytest.mark.drill
def test_heads_restart_in_turn_with_no_work_lost_and_an_app_follows_the_leader(site):
    first = site.heals()["leader"]
    site.set("all", ray_apps={"steady": {"command": "sleep 9999"}})
    site.play()

    def with_the_app():
        return [host for host in HEADS if root(host, "pgrep -xf 'sleep 9999'", expect=None)]

    assert with_the_app() == [first]
    with work_goes_on():
        before = starts(*ALL)
        site.play("restart", "--limit", "ray_head")
        assert restarted(before) == set(HEADS)
        second = site.heals()["leader"]
        assert second != first
        assert with_the_app() == [second]
        site.play("reboot", "--limit", "ray_head")
        assert with_the_app() == [site.heals()["leader"]]
    status = (BIN / "python", "-c", heads.ASK_DASHBOARD)
    assert "200" in run(BIN / "rayfleet", "connect", "-i", site.path, "--", *status).stdout


@pytest.mark.drill
def test_a_worker_joins_while_the_first_head_is_dead_and_that_is_then_imaged_anew(site):
    site.heals()
    site.play("remove_workers", "-e", "ray_remove=worker1")
    lab("power-off", "head")
    assert "head" in site.play(expect="failure").output
    assert site.verify(expect=1)["hosts"]["worker1"]["live"]
    with work_goes_on():
        lab("reimage", "head")
        site.play()
        site.play("move_head", "-e", "ray_leader=head")
    secrets = "cd /etc/ray && cat token ca/authority.pem store.pem lock.json | sha256sum"
    assert len({root(head, secrets) for head in HEADS}) == 1


@pytest.mark.drill
def test_what_a_limited_run_changed_outlives_the_leader(site):
    leader = site.heals()["leader"]
    site.set("worker1", ray_hold="a new fan")
    assert "in a later run" not in words(site.play("site", "--limit", "worker1"))
    for head in HEADS:
        assert "a new fan" in root(head, "cat /etc/ray/membership.json")
    lab("power-off", leader)
    site.set("worker1", ray_hold=None)
    site.play("site", "--limit", "worker1", expect=None)  # it may name the dead head
    assert site.verify(expect=1)["hosts"]["worker1"]["live"]


@pytest.mark.drill
def test_fifty_random_faults_heal_with_no_controller_and_lose_only_the_last_writes(site):
    chance, moments = random.Random(15), []
    blows = [blow for blow in vars(heads).values() if isinstance(blow, heads.Blow)]
    leader = site.heals()["leader"]
    with work_goes_on() as witness:
        for _ in range(50):
            blow, host = chance.choice(blows), chance.choice([leader, *HEADS])
            if blow is heads.GCS_KILLED:  # a standby has none
                host = leader
            print(blow.name, host)
            since = time.time()
            blow.strike(host)
            if host == leader and blow is not heads.HEAD_STOPPED:  # which is a handover
                moments.append((since - 1, time.time() + (6 if blow is heads.CUT_OFF else 0)))
            time.sleep(chance.uniform(0, 12))
            blow.mend(host)
            witness.ask("new_actor")
            leader = site.heals(180)["leader"]
            lost = witness.ask("tally")["lost_writes"]
            assert [at for at in lost if not any(a <= at <= b for a, b in moments)] == []


@pytest.mark.drill
@pytest.mark.cluster(SMALL)
def test_one_head_becomes_three_and_one_again(site):
    token = root("head", "cat /etc/ray/token")
    list_heads(site, "worker1", "head", "worker2")
    assert "one head becomes several" in site.play().output
    assert site.verify()["leader"] == "head"
    site.play("rotate_secrets")
    assert root("worker2", "cat /etc/ray/token") != token
    site.play("stop")
    site.play()

    list_heads(site, "worker2")
    assert "several heads become one" in site.play().output
    assert site.verify()["leader"] == "worker2"
    for host in ("head", "worker1", "worker2"):
        left = "ls -d /var/lib/ray/store /etc/ray/store.pem /opt/ray/valkey /etc/ray/heads.json"
        assert root(host, f"{left}; pgrep valkey", expect=None) == ""


@pytest.mark.cluster(SMALL)
def test_a_backup_brings_the_same_cluster_back_on_a_head_that_was_imaged_anew(site, tmp_path):
    kept = "cat /etc/ray/token /etc/ray/lock.json"
    before, archive = root("head", kept), tmp_path / "lab.tar.gz"
    said = site.play("backup", "-e", f"ray_backup={archive}", "-vvv").output
    assert archive.stat().st_mode & 0o777 == 0o600
    assert before[:64] not in said

    lab("reimage", "head")
    ssh("head", "test ! -e /etc/ray")
    site.play("restore", "-e", f"ray_backup={archive}")
    site.play()
    assert root("head", kept) == before
