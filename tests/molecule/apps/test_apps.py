import json
import shlex
import shutil
import subprocess
import tarfile
import time
from contextlib import contextmanager

import pytest
import yaml

from lab.heads import HEADS
from tests.molecule.clusters import DEFAULT, SMALL, THREE_HEADS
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


def url(route):
    return f"http://127.0.0.1:8000{route}"


def ask(route, body=None, host="head"):
    data = body and json.dumps(body).encode()
    script = (
        f"import urllib.request as r; print(r.urlopen({url(route)!r}, {data!r}).read().decode())"
    )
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


def write(site, **files):
    folder = site.path.with_name("app")
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    return "../app"


def echo(site, word, needs, replicas=1, **more):
    options = {"num_cpus": 0, "resources": needs}
    deployment = {"name": "Echo", "num_replicas": replicas, "ray_actor_options": options, **more}
    serve = {"import_path": "main:app", "route_prefix": "/echo", "deployments": [deployment]}
    return {"source": write(site, main=ECHO.replace("WORD", word)), "serve": serve}


def logs(site, *arguments):
    return run(BIN / "rayfleet", "logs", "-i", site.path, *arguments).stdout


def copies(host):
    return root(host, "cd /var/lib/ray/apps && ls -d */*", expect=None).split()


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
    site.set("all", ray_apps={"tick": every_minute | {"schedule": "at tea"}})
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
