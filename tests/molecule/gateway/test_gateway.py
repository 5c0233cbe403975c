import json
import shutil
import sys
import tarfile
import time
from functools import partial

import pytest

from lab.caller import Orders
from lab.gateway import (
    KEYS,
    LAPTOP,
    URL,
    calling,
    cut_power,
    on_the_laptop,
    restore_power,
    variables,
)
from lab.heads import HEADS
from lab.host import FLOATING
from tests.molecule.clusters import THREE_HEADS
from tests.molecule.harness import (
    BIN,
    changed_hosts,
    codes,
    restarted,
    root,
    run,
    ssh,
    starts,
    until,
)

pytestmark = pytest.mark.cluster(THREE_HEADS)
ALL = (*HEADS, "worker1")
ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate(ALL, start=10)}
SECRET = "a-secret-of-one-job"

ASK = """
import json, ssl, sys, urllib.error, urllib.request
trust, key, *urls = sys.argv[1:]
secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=trust))
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)
def ask(url):
    request = urllib.request.Request(url, headers={"Authorization": "Bearer " + key})
    try:
        answer = opener.open(request, timeout=30 if url.startswith("https") else 1)
    except urllib.error.HTTPError as error:
        answer = error
    except OSError as error:
        return 0, str(error)
    return answer.status, answer.read().decode(errors="replace")
print(json.dumps(list(map(ask, urls))))
"""
BROWSE = """
import json, sys
from playwright.sync_api import sync_playwright
chromium, url, name, key = sys.argv[1:]
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
    login = {"username": name, "password": key}
    context = browser.new_context(http_credentials=login, ignore_https_errors=True)
    page, refused = context.new_page(), set()
    page.on("response", lambda answer: answer.status in (401, 403) and refused.add(answer.url))
    for place, words in (
        ("", "Cluster utilization"), ("/#/cluster", "10.77.0.13"), ("/#/serve", "Echo"),
        ("/#/actors", "ProxyActor"), ("/#/jobs/seen", "printed 42"),
    ):
        page.goto(url + place)
        page.get_by_text(words).first.wait_for(timeout=60_000)
    print(json.dumps([sorted(refused), context.cookies()]))
"""


class Laptop:
    """Has Ray, the keys, and what `rayfleet trust` prints."""

    def __init__(self, site):
        self.folder, self.trust = site.path.parent, site.path.with_name("gateway.pem")
        self.trust.write_text(run(BIN / "rayfleet", "trust", "-i", site.path).stdout)

    def answers(self, name, *urls):
        key = KEYS[name]["key"] if name else "none"
        argv = on_the_laptop(sys.executable, "-c", ASK, self.trust, key, *urls)
        return list(map(tuple, json.loads(run(*argv).stdout)))

    def statuses(self, name, *urls):
        return [status for status, _ in self.answers(name, *urls)]

    def job(self, name, verb, *arguments, **options):
        login = ("RAY_AUTH_MODE=token", f"RAY_AUTH_TOKEN={KEYS[name]['key']}", "no_proxy=*")
        command = (BIN / "ray", "job", verb, "--verify", self.trust, *arguments)
        argv = on_the_laptop("env", *login, f"RAY_API_SERVER_ADDRESS={URL}/ray", *command)
        return run(*argv, timeout=120, **options).output

    def calling(self, **orders):
        return calling(
            Orders([f"{URL}/echo"], KEYS["cat"]["key"], self.trust.read_text(), **orders)
        )


def with_gateway(site, **more):
    site.set("all", **variables(site.path.with_name("echo")) | more)
    return run(BIN / "rayfleet", "apply", "-i", site.path, "--yes").output


def holders(heads=HEADS):
    return [head for head in heads if f" {FLOATING}/" in root(head, "ip -4 address")]


def test_callers_reach_what_their_keys_allow_at_one_address(site):
    before = starts(*ALL)
    said = with_gateway(site, ray_firewall_allow=[LAPTOP])
    assert f"RAY_API_SERVER_ADDRESS={URL}/ray" in said
    assert list(site.verify()["apps"]["echo"]["replicas"]["Echo"].values()) == [1, 1]
    laptop = Laptop(site)
    doors = [f"{URL}/echo", *(f"https://{ADDRESSES[head]}:8443/echo" for head in HEADS)]
    assert laptop.answers("cat", *doors) == [(200, "one for cat: 0")] * 4
    assert laptop.statuses(None, *doors) == [401] * 4
    assert (
        laptop.statuses("cat", *(f"http://{ip}:8000/echo" for ip in ADDRESSES.values())) == [0] * 4
    )
    jobs = [door.replace("/echo", "/ray/api/jobs/") for door in doors]
    assert laptop.statuses("ann", *jobs) == [200] * 4

    (work := laptop.folder / "work").mkdir()
    (work / "job.py").write_text("import os; print('it has', len(os.environ['HUSH']))")
    environment = ("--runtime-env-json", json.dumps({"env_vars": {"HUSH": SECRET}}))
    job = ("--submission-id=first", *environment, "--working-dir", work, "--", "python", "job.py")
    assert "may not do this" in laptop.job("ann", "submit", *job, expect="failure")
    laptop.job("bob", "submit", "--no-wait", *job)
    assert f"it has {len(SECRET)}" in laptop.job("bob", "logs", "--follow", "first")
    assert SECRET in laptop.answers("bob", f"{URL}/ray/api/jobs/first")[0][1]
    lists = ("actors", "jobs", "workers", "tasks", "runtime_envs")
    views = ["api/jobs/", "api/jobs/first", "api/jobs/first/logs", "logical/actors", "events"]
    views += ["nodes?view=summary", *(f"api/v0/{name}?detail=1" for name in lists)]
    for view, (status, text) in zip(
        views, laptop.answers("ann", *(f"{URL}/ray/{view}" for view in views)), strict=True
    ):
        assert (status, SECRET in text) == (200, False), view

    until(lambda: "key:bob" in laptop.answers("ann", f"{URL}/status")[0][1])

    (holder,) = holders()
    assert '"key":"bob"' in root(holder, "cat /var/log/ray-gateway/access.log")
    assert ssh(holder, "ray-run cat /etc/ray/gateway/caddy.json", expect="failure")
    assert "the-key-of" not in said + root(holder, "journalctl; ps -ef; systemctl cat 'ray*'")
    site.set("all", ray_gateway_keys={name: KEYS[name] for name in ("ann", "cat")})
    assert changed_hosts(site.play()) == set(HEADS)
    assert laptop.statuses("bob", *jobs) == [401] * 4
    assert restarted(before) == set()


@pytest.mark.drill
@pytest.mark.skipif(not shutil.which("chromium"), reason="install chromium to test the dashboard")
def test_a_viewer_has_the_dashboard_in_a_browser(site):
    with_gateway(site)
    Laptop(site).job(
        "bob", "submit", "--submission-id=seen", "--", "sh", "-c", "echo printed $((6 * 7))"
    )
    arguments = (shutil.which("chromium"), f"{URL}/ray", "ann", KEYS["ann"]["key"])
    refused, cookies = json.loads(
        run(*on_the_laptop(sys.executable, "-c", BROWSE, *arguments)).stdout
    )
    assert [url for url in refused if "/api/v0/logs/" not in url] == []  # Ray's own logs
    assert cookies == []


@pytest.mark.drill
def test_no_call_is_lost_in_a_handover_or_a_power_cut(site):
    with_gateway(site)
    laptop, successor = Laptop(site), min(set(HEADS) - {site.verify()["leader"]})
    with laptop.calling() as moving:
        said = site.play("move_head", "-e", f"ray_leader={successor}").output
        site.heals()
    print(moving)
    (holder,) = holders()
    with laptop.calling(tries=2, timeout=4) as cut:
        cut_power(holder)
        time.sleep(20)
    print(cut)
    assert "could not be led away" not in said
    assert moving.failures == cut.failures == []


@pytest.mark.drill
def test_the_address_follows_a_gateway_and_a_head_that_missed_a_run_stays_shut(site):
    with_gateway(site)
    laptop, (first,) = Laptop(site), holders()
    root(first, "systemctl kill -s STOP ray-gateway")
    until(lambda: holders() not in ([], [first]))
    assert "gateway-down" in codes(site.verify(expect=1), first)
    root(first, "systemctl kill -s KILL ray-gateway")
    site.heals()

    (lost,) = holders()
    cut_power(lost)
    others = [head for head in HEADS if head != lost]
    site.set("all", ray_gateway_keys={name: KEYS[name] for name in ("ann", "cat")})
    site.verify("--wait=120", "--limit", ",".join(others), expect=None)
    site.play(expect="failure")
    restore_power(lost)
    until(lambda: "missed a run" in root(lost, "journalctl -b -u ray-gateway"))
    jobs = partial(laptop.statuses, "bob", f"https://{ADDRESSES[lost]}:8443/ray/api/jobs/")
    assert jobs() == [0]
    site.play()
    assert jobs() == [401]


@pytest.mark.drill
def test_no_request_fails_in_an_update_or_a_rolling_restart(site):
    with_gateway(site, ray_drain_seconds=30)
    laptop = Laptop(site)
    with laptop.calling() as tally:
        variables(site.path.with_name("echo"), "two")
        site.play()
        site.play("restart")
    print(tally)
    assert tally.failures == []
    assert laptop.answers("cat", f"{URL}/echo") == [(200, "two for cat: 0")]


@pytest.mark.drill
def test_a_bad_address_is_refused_and_the_gateway_leaves_nothing_behind(site):
    site.set("all", **variables(site.path.with_name("echo")))
    for address, cause in (
        (LAPTOP, "is taken by the machine"),
        ("10.9.9.9", "none of its networks"),
    ):
        assert cause in site.refused("site", "-e", f"ray_gateway_address={address}")
    with_gateway(site, ray_firewall=False, ray_serve_http_options={"request_timeout_s": 30})
    laptop, proxies = Laptop(site), [f"http://{ip}:8000/echo" for ip in ADDRESSES.values()]
    assert laptop.statuses("cat", f"{URL}/echo", *proxies) == [200, 0, 0, 0, 0]
    assert "gateway-avoidable" in codes(site.verify())
    site.set("all", ray_serve_allow=[LAPTOP], ray_serve_http_options=None)
    site.play()
    assert 200 in laptop.statuses("cat", *proxies)

    site.play("collect_logs", "-e", f"ray_logs_dir={laptop.folder}")
    with tarfile.open(next(laptop.folder.glob("ray-logs-*"))) as logs:
        assert f"{holders()[0]}/gateway/access.log" in logs.getnames()
    site.play("uninstall", "-e", "ray_confirm=lab")
    assert holders() == []
    for head in HEADS:
        assert (
            root(
                head,
                "find /etc /opt /var/log /run/ray* -name '*ray-gateway*' -o -name caddy",
                expect=None,
            )
            == ""
        )
