import json
import os
import re
import shlex
import shutil
import subprocess
import tarfile
import time
from contextlib import contextmanager

import pytest
import yaml

from lab.heads import HEADS
from tests.molecule.clusters import DEFAULT, HEAD_ONLY, SMALL, THREE_HEADS
from tests.molecule.harness import (
    BIN,
    ENV,
    ROOT,
    changed_hosts,
    codes,
    driver,
    lab,
    restarted,
    root,
    run,
    running,
    starts,
    until,
    words,
)

ALL = ("head", "worker1", "worker2", "worker3")
SECRET = "a-key-that-nobody-is-to-see"
FRAME = {"camera": "door", "frame": [[0, 0], [0, 255]]}

CALLING = """
import json, sys, threading, time, urllib.request
done, answers = threading.Event(), {}
def keep_calling():
    while not done.wait(0.1):
        try:
            answer = urllib.request.urlopen(URL, BODY, timeout=120).read().decode()
        except OSError as error:
            answer = f"failed: {error}"
        answers[answer] = answers.get(answer, 0) + 1
(thread := threading.Thread(target=keep_calling)).start()
print("ready")
input()
done.set()
thread.join()
print(json.dumps(answers))
"""
ECHO = """
import os
from ray import serve

@serve.deployment
class Echo:
    def __init__(self):
        print("the key is", os.environ.get("KEY"))

    def __call__(self):
        return "WORD " + os.environ.get("KEY", "")[:5]

app = Echo.bind()
"""
IMPORTING = """
import ray, time, helper
ray.init()
task = ray.remote(num_cpus=0, resources={"slot2": 1})(lambda: __import__("helper").WORD)
while True:
    print("worker2 says", ray.get(task.remote()))
    time.sleep(1)
"""
CONFIGURED = """
import os, time, ray
ray.init(job_config=ray.job_config.JobConfig(runtime_env={"env_vars": {"WORD": "merged"}}))

@ray.remote(num_cpus=0.01)
class Teller:
    def tell(self):
        return os.environ.get("WORD"), __import__("helper").WORD

teller = Teller.remote()
print("the actor says", *ray.get(teller.tell.remote()))
time.sleep(9999)
"""
PATIENT = """
import os, time
while not os.path.exists("/mnt/shared/go-on"):
    time.sleep(0.2)
print("the run says", __import__("helper").WORD)
"""
THEIRS = """
from ray import serve
serve.run(serve.deployment(lambda: "theirs", ray_actor_options={"num_cpus": 0}).bind(),
          name="t", route_prefix="/t")
"""


def url(route, address="127.0.0.1"):
    return f"http://{address}:8000{route}"


def ask(route, body=None, host="head", address="127.0.0.1"):
    data, where = body and json.dumps(body).encode(), url(route, address)
    script = f"import urllib.request as r; print(r.urlopen({where!r}, {data!r}).read().decode())"
    return root(host, f"python3 -c {shlex.quote(script)}", expect=None)


@contextmanager
def no_request_fails(route, body=None):
    """Yields a set, which gets the answers that were given."""
    data, answers = body and json.dumps(body).encode(), set()
    with running(f"URL, BODY = {url(route)!r}, {data!r}\n{CALLING}") as load:
        yield answers
    answers.update(counted := json.loads(load.output))
    assert sum(counted.values()) > 10
    assert [answer for answer in answers if answer.startswith("failed")] == []


def write(site, name="app", **files):
    folder = site.path.with_name(name)
    folder.mkdir(exist_ok=True)
    for module, text in files.items():
        (folder / f"{module}.py").write_text(text)
    return f"../{name}"


def echo(site, word, needs, replicas=1, **more):
    options = {"num_cpus": 0, "resources": needs}
    deployment = {"name": "Echo", "num_replicas": replicas, "ray_actor_options": options, **more}
    serve = {"import_path": "main:app", "route_prefix": "/echo", "deployments": [deployment]}
    return {"source": write(site, main=ECHO.replace("WORD", word)), "serve": serve}


def logs(site, *arguments):
    return run(BIN / "rayfleet", "logs", "-i", site.path, *arguments).stdout


def copies(host):
    return root(host, "cd /var/lib/ray/apps && ls -d */*", expect=None).split()


def apply(site, *arguments, **options):
    return words(run(BIN / "rayfleet", "apply", "-i", site.path, *arguments, **options))


def app_starts(host):
    return root(host, "systemctl show 'ray-app-*.service' --state=active -p Id -p InvocationID")


def sleepers(hosts):
    """The argument of each `sleep` that an app runs on these hosts."""
    found = (root(host, "pgrep -u ray -ax sleep", expect=None) for host in hosts)
    return sorted(seconds for text in found for seconds in re.findall(r"sleep (\d{4})", text))


def idle_traffic(leader):
    """The bytes a second that the leader's store sends, over two rounds of catching up."""

    def sent():
        said = root(
            leader, "/opt/ray/valkey/*/bin/valkey-cli -s /var/lib/ray/store/valkey.sock INFO"
        )
        return int(re.search(r"total_net_output_bytes:(\d+)", said)[1]), time.monotonic()

    before, began = sent()
    time.sleep(10)
    after, ended = sent()
    print(f"the store sends {(rate := (after - before) / (ended - began)):.0f} bytes a second")
    return rate


@pytest.mark.cluster(DEFAULT)
def test_the_pipeline_is_served_and_a_new_version_or_a_bad_one_fails_no_request(site):
    main = shutil.copytree(ROOT / "examples/pipeline/app", site.path.with_name("app")) / "main.py"
    apps = yaml.safe_load((ROOT / "examples/pipeline/apps.yml").read_text())["ray_apps"]
    apps["pipeline"]["source"] = "../app"
    site.heals()
    site.set("all", ray_apps=apps)
    nodes = starts(*ALL)
    site.play()
    assert json.loads(ask("/track", FRAME)) == {"tracks": {"1": [1, 1]}}
    first = site.verify()["apps"]["pipeline"]
    assert first["replicas"]["Detector"] == {"worker2": 1}

    # The stream has no room for both versions, and the others have.
    with no_request_fails("/track", FRAME):
        main.write_text(main.read_text().replace('"tracks"', '"seen"'))
        site.play()
        assert "seen" in ask("/track", FRAME)
        main.write_text(main.read_text().replace("self.cameras: dict[str, Tracks] = {}", "1 / 0"))
        said = words(site.play(expect="failure"))
    assert "was taken back" in said
    assert "ZeroDivisionError" in said
    assert "seen" in ask("/track", FRAME)
    assert "worker1 | Stream: " in logs(site, "pipeline")

    site.set("all", ray_apps=None)
    site.play()
    assert (ask("/track", FRAME), copies("worker1")) == ("", [])
    assert restarted(nodes) == set()


@pytest.mark.drill
@pytest.mark.cluster(DEFAULT)
def test_a_served_app_keeps_its_secrets_and_its_neighbours_and_outlasts_restarts(site, tmp_path):
    site.heals()
    for host in ("worker1", "worker2"):
        site.set(host, ray_resources__app={"seat": 1})
    app = echo(site, "one", {"seat": 1}, replicas=2) | {"env": {"KEY": SECRET}}
    site.set("all", ray_apps={"echo": app}, ray_drain_seconds=25)
    site.play()
    assert ask("/echo") == "one a-key"
    assert changed_hosts(site.play()) == set()
    assert SECRET not in root("head", "ray-run serve config; cat /etc/ray/apps/echo.json")
    site.play("collect_logs", "-e", f"ray_logs_dir={tmp_path}")
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        packed = b"".join(archive.extractfile(member).read() for member in archive)
    assert b"the key is [redacted]" in packed
    assert SECRET.encode() not in packed

    theirs = "serve.run(serve.deployment(lambda: 'theirs').bind(), name='t', route_prefix='/t')"
    driver(f"from ray import serve; {theirs}")
    with no_request_fails("/echo") as answers:
        site.play("restart", "--limit", "worker1,worker2")
        site.set("all", ray_apps={"echo": app | echo(site, "two", {"seat": 1}, replicas=2)})
        site.play()
    assert answers == {"one a-key", "two a-key"}
    assert ask("/t") == "theirs"

    lab("power-off", *ALL)
    lab("power-on", *ALL)
    until(lambda: ask("/echo") == "two a-key", 180)

    options = 'ray_actor_options={"resources": {"nowhere": 1}}'
    write(site, main=ECHO.replace("@serve.deployment", f"@serve.deployment({options})"))
    site.set("all", ray_apps={"echo": {"source": "../app", "serve": {"import_path": "main:app"}}})
    assert "nowhere: 1, which no host offers" in words(site.play(expect="failure"))
    assert ask("/echo") == "two a-key"


@pytest.mark.drill
@pytest.mark.cluster(SMALL)
def test_a_source_reaches_a_host_that_was_off_and_old_copies_go(site):
    def deploy(word):
        source = write(site, main=IMPORTING, helper=f"WORD = {word!r}")
        site.set("all", ray_apps={"talk": {"source": source, "command": "python main.py"}})
        site.play()

    site.set("worker2", ray_optional=True)
    deploy("one")
    until(lambda: "worker2 says one" in logs(site, "talk"))
    lab("power-off", "worker2")
    deploy("two")
    lab("power-on", "worker2")
    until(lambda: "worker2 says two" in logs(site, "talk"), 120)
    deploy("three")
    assert len(copies("worker1")) == 2

    argv = [BIN / "rayfleet", "logs", "-i", site.path, "talk", "--follow", "-n", "0"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=ENV) as following:
        assert any("head | " in line and "says three" in line for line in following.stdout)
        following.terminate()
    assert "ray.service" in logs(site, "worker1")


@pytest.mark.drill
@pytest.mark.cluster(THREE_HEADS)
def test_a_schedule_fires_once_whoever_leads_and_a_missed_run_is_made_up(site):
    def runs():
        return root("worker1", "cat /mnt/shared/runs", expect=None).split()

    every_minute = {"command": ["sh", "-c", "date +%M >> /mnt/shared/runs"], "schedule": "minutely"}
    site.heals()
    site.set("all", ray_apps={"tick": every_minute | {"schedule": "25:00"}})
    assert "systemd cannot read the schedule" in site.refused()
    site.set("all", ray_apps={"tick": every_minute, "echo": echo(site, "one", {"slot1": 1})})
    site.play()
    until(runs, 90)
    first = site.verify()
    assert first["apps"]["tick"]["last_run"]["result"] == "ok"
    assert first["apps"]["tick"]["next_run"] > first["apps"]["tick"]["last_run"]["started"]

    lab("power-off", first["leader"])
    until(lambda: "app-starting" not in codes(r := site.verify(expect=None)) and r["leader"], 120)
    assert ask("/echo", host="worker1") == "one"
    lab("power-on", first["leader"])
    site.heals()
    assert len(runs()) == len(set(runs()))

    until(lambda: time.localtime().tm_sec > 45, 70)
    lab("power-off", *HEADS)
    until(lambda: time.localtime().tm_sec < 45, 70)
    before, minute = runs(), time.strftime("%M")
    lab("power-on", *HEADS)
    assert until(lambda: runs()[len(before) :], 120) == [minute]


@pytest.mark.drill
@pytest.mark.cluster(HEAD_ONLY, deployed=False)
def test_apps_join_a_users_serve_and_hold_up_no_rotation_and_their_end_is_asked_about(site):
    site.set("all", ray_extras=["serve"], ray_drain_seconds=1)
    site.set("head", ray_resources={"seat": 1, "CPU": 1})
    site.play()
    driver(THEIRS)
    root("head", "ln -sf /usr/share/zoneinfo/Etc/GMT /etc/localtime")
    commands = write(site, "commands", main=CONFIGURED, patient=PATIENT, helper="WORD = 'one'")
    apps = {
        "echo": echo(site, "one", {"seat": 1}),
        "talk": {"source": commands, "command": "python main.py"},
        "wait": {"source": commands, "command": "python patient.py", "schedule": "*:*:0/10"},
    }
    site.set("all", ray_apps=apps, ray_serve_host="0.0.0.0")
    site.play()
    answers = [ask(route, host="worker1", address="10.77.0.10") for route in ("/echo", "/t")]
    assert answers == ["one", "theirs"]
    until(lambda: "the actor says merged one" in root("head", "journalctl -u ray-app-talk"))

    until(lambda: root("head", "pgrep -f 'python patient[.]py'", expect=None))
    assert "this would end a run of the app wait" in site.refused("rotate_secrets")
    for word in ("two", "three"):
        write(site, "commands", helper=f"WORD = {word!r}")
        site.play()
    root("head", "touch /mnt/shared/go-on")
    until(lambda: "the run says one" in root("head", "journalctl -u ray-app-wait"))

    del apps["wait"]
    site.set("all", ray_apps=apps)
    driver("from ray import serve; serve.delete('t')")
    said = words(site.play("rotate_secrets"))
    assert "echo/Echo on head (the app echo is down until the cluster is back)" in said
    assert "Teller on head (the app talk starts afresh)" in said
    assert ask("/echo", host="worker1", address="10.77.0.10") == "one"

    site.set("all", ray_apps=None)
    said = apply(site, expect="failure")
    assert "ends a Serve replica of echo/Echo on head" in said
    assert "ends the app talk on head" in said
    assert "Agree to it with --yes" in said
    apply(site, "--yes")
    assert (ask("/echo"), copies("head")) == ("", [])


@pytest.mark.drill
@pytest.mark.cluster(THREE_HEADS, deployed=False)
def test_the_last_releases_apps_run_on_and_their_sources_stop_costing_traffic(site, release):
    app = echo(site, "one", {"slot1": 1})
    site.path.with_name("app").joinpath("model.bin").write_bytes(os.urandom(8 << 20))
    site.set("all", ray_apps={"echo": app, "plain": {"command": "sleep 9001"}})
    site.using(release).play()
    leader = site.using(release).verify()["leader"]
    nodes, running_apps = starts(*HEADS, "worker1"), app_starts(leader)
    assert idle_traffic(leader) > 1 << 20
    site.play()
    assert changed_hosts(site.play()) == restarted(nodes) == set()
    assert (app_starts(leader), ask("/echo", host="worker1")) == (running_apps, "one")
    assert idle_traffic(leader) < 200_000


@pytest.mark.drill
@pytest.mark.cluster(THREE_HEADS)
def test_a_head_that_was_off_runs_nothing_old_and_a_large_source_costs_no_traffic(site):
    leader = site.heals()["leader"]
    late, other = (head for head in HEADS if head != leader)
    site.set("all", ray_apps={"plain": {"command": "sleep 9001"}, "old": {"command": "sleep 9002"}})
    site.play()
    lab("power-off", late)
    large = {"source": write(site, "large"), "command": "sleep 9004"}
    site.path.with_name("large").joinpath("model.bin").write_bytes(os.urandom(95 << 20))
    apps = {"plain": {"command": "sleep 9003"}, "large": large}
    site.set("all", ray_apps=apps)
    site.play(expect="failure")
    assert sleepers([leader, other]) == ["9003", "9004"]

    lab("power-on", late)
    until(lambda: any(copy.startswith("large/") for copy in copies(late)), 120)
    assert idle_traffic(leader) < 200_000
    assert "app-drift" in codes(site.verify(expect="failure"), late)
    lab("power-off", leader)
    until(lambda: sleepers([late, other]) == ["9003", "9004"], 120)

    lab("power-on", leader)
    until(lambda: "standby-down" not in codes(site.verify(expect="failure")), 120)
    site.set("all", ray_apps=apps | {"new": {"command": "sleep 9005"}}, ray_env={"KEY": "value"})
    site.play()
    assert sleepers(HEADS) == ["9003", "9004", "9005"]
