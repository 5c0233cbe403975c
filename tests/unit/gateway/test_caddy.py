import base64
import json
import platform
import re
import ssl
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest
from websockets.sync.client import connect

from rayfleet._declare.spec import Settings
from rayfleet._host.credentials.certificates import NewAuthority
from rayfleet._host.gateway import asking, loading, submitters
from rayfleet._host.gateway.certificate import NewCertificate
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._packages import caddy
from tests.unit.gateway.rig import RIGHTS, TOKEN, Head, key_of, until

AUTHORITY = NewAuthority("lab").run()


def certificate(days=10):
    return NewCertificate(AUTHORITY, "lab", ["127.0.0.1", "head"], days).run()


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """Caddy as hosts get it. The first time, it is fetched from conda-forge."""
    folder = tmp_path_factory.mktemp("caddy")
    with tarfile.open(caddy.archive(platform.machine(), Settings())) as archive:
        (folder / "caddy").write_bytes(archive.extractfile("bin/caddy").read())
    (folder / "caddy").chmod(0o755)
    return folder / "caddy"


@pytest.fixture
def head(program, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        monkeypatch.setattr(disk, "ROOT", Path(folder))
        monkeypatch.setattr(disk, "give", lambda *_: None)
        head = Head(program, Path(folder), certificate())
        try:
            head.load()
            yield head
        finally:
            head.close()


def let_in(head, path, method="GET"):
    """The keys that get past the gateway. All others must be told that they may not."""
    statuses = {name: head.ask(name, path, method).status for name in RIGHTS}
    assert set(statuses.values()) <= {200, 403, 404}, (path, statuses)
    return {name for name, status in statuses.items() if status != 403}


def login(name, password):
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


def test_no_key_no_entry(head):
    wrong = [
        *("Bearer", f"Bearer {TOKEN}", f"Bearer {key_of('cat')}x", f"Bearer {key_of('cat')[:-1]}"),
        *(key_of("cat"), "Bearer cat", login("cat", key_of("ann")), "Bearer {gateway.key}"),
    ]
    for path in ("/", "/shop", "/ray", "/ray/", "/ray/static/a.js", "/status", "/-/healthz"):
        answer = head.ask(None, path, X_Rayfleet_Key="cat")
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, 'Basic realm="ray"')
        assert {head.ask(None, path, Authorization=header).status for header in wrong} == {401}
    assert [upstream.calls for upstream in (*head.proxies, head.dashboard)] == [[], [], []]
    assert head.ask(None, "/shop", Authorization=login("cat", key_of("cat"))).status == 200


def test_a_gateway_with_no_keys_lets_nobody_in(head):
    head.load(keys={})
    assert {head.ask(name, "/shop").status for name in (None, *RIGHTS)} == {401}


def test_a_key_reaches_only_the_apps_that_it_may(head):
    of_shop = ("/shop", "/shop/", "/shop/cart?a=/shop/till", "/shop/tills", "/shop/../x")
    of_home = ("/", "/shops", "/SHOP", "//shop", "/x/../shop", "/rays", "/statuses", "/Ray/")
    of_till = ("/shop/till", "/shop/till/../cart", "/shop%2Ftill", "/%73hop/till/%0a", "/-/routes")
    for paths, keys in ((of_shop, {"cat", "dan"}), (of_home, {"cat", "eve"}), (of_till, {"cat"})):
        for path in paths:
            assert let_in(head, path) == keys, path
            assert head.ask("cat", path).said["path"] == path


def test_an_app_that_the_inventory_does_not_name_takes_apps(head):
    head.load(keys={**RIGHTS, "eve": "view"}, routes={"shop": "/shop"})
    assert let_in(head, "/other") == {"cat"}


def test_an_app_learns_the_name_of_the_key_and_not_the_key(head):
    head.proxies[1].stop()
    answer = head.ask("dan", "/shop", X_Rayfleet_Key="cat", Connection="X-Rayfleet-Key")
    assert head.proxies[0].headers.getall("X-Rayfleet-Key") == ["dan"]
    assert "Authorization" not in head.proxies[0].headers
    assert "given=nothing" in answer.headers["Set-Cookie"]


def test_view_reads_and_submit_does_the_rest(head):
    for path in (
        *("/ray/", "/ray/static/js/main.js", "/ray/nodes?view=summary", "/ray/api/jobs/"),
        *("/ray/api/jobs/j1", "/ray/api/jobs/j1/logs", "/ray/api/v0/tasks/summarize"),
        "/ray/api/v0/logs/file?node_id=ab&filename=job-driver-j_1.log&filter_ansi_code=true",
    ):
        assert let_in(head, path) == {"ann", "bob"}, path
    for path in (
        *("/ray/test/dump", "/ray/worker/traceback?pid=1", "/ray/api/packages/gcs/p.zip"),
        *("/ray/static/../test/dump", "/ray/static/%2e%2e/test/dump"),
        "/ray/api/v0/logs/file?node_id=ab&filename=runtime_env_agent.log",
        "/ray/api/v0/logs/file?filename=raylet.out&filename=job-driver-j.log",
        "/ray/api/v0/logs/file?filename=worker-a/../raylet.out",
    ):
        assert let_in(head, path) == {"bob"}, path
    for method in ("POST", "PUT", "DELETE", "PATCH"):
        assert let_in(head, "/ray/api/jobs/", method) == {"bob"}
    assert head.ask("bob", "/ray/api/jobs/a%20b?x=1").said["path"] == "/api/jobs/a%20b?x=1"
    assert head.ask("ann", "/ray").headers["Location"] == "/ray/"


def test_a_viewer_is_refused_nothing_that_the_dashboards_pages_ask_for(head):
    """At any refusal, they would ask the viewer for the cluster's token."""
    scripts = Path(find_spec("ray").origin).parent.glob("dashboard/client/build/static/js/*.js")
    code = "".join(script.read_text() for script in scripts)
    paths = set(re.findall(r'"/?((?:api|logical)/[\w/]+)', code))
    assert len(paths) > 15
    for path in paths - {"api/v0/logs/file"}:  # which depends on the file
        needs_an_id = path in ("api/data/datasets/", "logical/actors/")
        assert "ann" in let_in(head, f"/ray/{path}01" if needs_an_id else f"/ray/{path}"), path


def test_a_viewer_gets_the_status_page_and_no_other_file(head):
    assert head.ask("ann", "/status").status == 503
    head.put(f"{layout.STATUS_PAGES}/index.html", "<p>all is well")
    head.put(f"{layout.STATUS_PAGES}/other", "another file")
    for path in ("/status", "/status/", "/status/other"):
        assert let_in(head, path) == {"ann"}
        answer = head.ask("ann", path)
        assert (answer.text, answer.headers.get_content_type()) == ("<p>all is well", "text/html")


def test_ray_takes_a_viewer_for_a_browser_and_so_hides_secrets(head):
    from ray.dashboard.optional_utils import is_browser_request

    head.ask("ann", "/ray/api/jobs/", Connection="Sec-Fetch-Mode")
    assert is_browser_request(head.dashboard)
    head.ask("bob", "/ray/api/jobs/")
    assert not is_browser_request(head.dashboard)


def test_the_token_reaches_ray_and_never_the_caller(head):
    for name in ("ann", "bob"):
        answer = head.ask(name, "/ray/api/version", Cookie="a=b", X_Ray_Authorization="Bearer c")
        assert head.dashboard.headers.getall("Authorization") == [f"Bearer {TOKEN}"]
        assert not {"Cookie", "X-Ray-Authorization"} & {*head.dashboard.headers}
        assert TOKEN not in f"{answer.headers}{answer.text}"
        for path in ("/ray/api/authenticate", "/ray//api/%61uthenticate"):
            assert head.ask(name, path, "POST").status == 404
    asks_for_it = "{file." + str(disk.at(layout.TOKEN)) + "}"
    for name, path in (("ann", "/"), ("cat", "/"), ("ann", "/ray/")):
        answer = head.ask(name, f"{path}?{asks_for_it}", X_Anything=asks_for_it)
        assert TOKEN not in f"{answer.headers}{answer.text}"
    assert head.ask("ann", "/ray/api/authentication_mode").said == {
        "authentication_mode": "disabled"
    }


def test_a_new_token_needs_no_reload_and_with_none_ray_gets_no_key(head):
    head.put(layout.TOKEN, "another")
    head.ask("bob", "/ray/")
    assert head.dashboard.headers["Authorization"] == "Bearer another"
    head.load(ray_auth=False)
    head.ask("bob", "/ray/")
    assert "Authorization" not in head.dashboard.headers


def test_taking_a_key_away_cuts_no_other_callers_stream(head):
    def socket_to(name, path):
        headers = {"Authorization": f"Bearer {key_of(name)}"}
        url = f"wss://127.0.0.1:{head.port}{path}"
        return connect(url, ssl=head.context, additional_headers=headers, proxy=None)

    with (
        head.open("cat", "/shop/events") as events,
        socket_to("cat", "/shop/chat") as chat,
        socket_to("ann", "/ray/api/jobs/j/logs/tail") as tail,
        ThreadPoolExecutor() as pool,
    ):
        slow = pool.submit(head.ask, "cat", "/shop/slow", "POST", b"x")
        assert events.readline() == b"first\n"  # while the rest is yet to be written
        until(lambda: any(("POST", "/shop/slow") in proxy.calls for proxy in head.proxies))
        head.load(keys={"ann": "view", "cat": "apps", "new": "apps"})
        assert [head.ask(name, "/shop").status for name in ("dan", "new")] == [401, 200]
        for way in (chat, tail):
            way.send("still here")
            assert way.recv(30) == "still here"
        for proxy in head.proxies:
            proxy.go_on.set()
        assert events.read() == b"last\n"
        assert slow.result().status == 200


def test_large_uploads_pass(head):
    size = 200 << 20
    parts = (bytes(1 << 20) for _ in range(size >> 20))
    assert head.ask("cat", "/shop", "POST", parts).said["bytes"] == size
    package = head.ask("bob", "/ray/api/packages/gcs/p.zip", "PUT", bytes(size // 2))
    assert package.said["bytes"] == size // 2


def test_only_healthy_proxies_get_requests(head):
    def used():
        answers = [head.ask("cat", "/shop", "POST", b"body").said for _ in range(30)]
        assert {answer["bytes"] for answer in answers} == {4}
        return {answer["at"] for answer in answers}

    assert used() == {"127.0.0.1", "127.0.0.3"}
    head.proxies[0].is_draining = True
    until(lambda: used() == {"127.0.0.3"})
    head.proxies[0].is_draining = False
    until(lambda: len(used()) == 2)
    head.proxies[1].stop()
    assert used() == {"127.0.0.1"}


def test_a_request_goes_to_a_host_with_a_replica_and_else_to_any_proxy(head):
    def used(path):
        answers = [head.ask("cat", path, "POST", b"body").said for _ in range(30)]
        assert {(answer["path"], answer["bytes"]) for answer in answers} == {(path, 4)}
        return {answer["at"] for answer in answers}

    first, second = head.proxies
    first.has_replicas_of, second.has_replicas_of = {"shop"}, {"till"}
    until(lambda: (used("/shop"), used("/shop/till")) == ({first.address}, {second.address}))
    assert used("/of-no-replica") == {first.address, second.address}
    first.stop()
    assert used("/shop") == {second.address}
    assert head.ask("ann", "/shop").status == 403


def test_a_request_waits_while_no_proxy_is_up(head):
    for proxy in head.proxies:
        proxy.stop()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(head.ask, "cat", "/shop", "POST", b"body")
        with pytest.raises(TimeoutError):
            waiting.result(1.5)
        head.proxies[1].start()
        assert waiting.result().said["bytes"] == 4


@pytest.mark.parametrize("other_has", [{"shop"}, set()])
@pytest.mark.parametrize(
    ("method", "body", "is_sent_again"),
    [("GET", None, True), ("GET", b"x", False), ("POST", b"x", False), ("POST", None, False)],
)
def test_what_may_have_run_is_sent_again_only_if_it_only_reads(
    head, method, body, is_sent_again, other_has
):
    dying, other = head.proxies
    other.has_replicas_of = other_has
    until(
        lambda: (
            other_has or {head.ask("cat", "/shop").said["at"] for _ in range(30)} == {dying.address}
        )
    )
    dying.calls.clear()
    path = f"/shop?dies={dying.address}"
    while not dying.calls:
        other.calls.clear()
        answer = head.ask("cat", path, method, body)
    assert (answer.status, len(other.calls)) == ((200, 1) if is_sent_again else (502, 0))
    if not is_sent_again:
        assert dying.calls == [(method, path)]


def test_the_log_names_the_key_and_no_log_holds_one(head):
    head.ask("dan", f"/shop?key={key_of('dan')}", X_Api_Key=key_of("dan"))
    head.ask("ann", "/shop")
    head.ask(None, "/ray/", Authorization=f"Bearer {key_of('bob')}x")
    head.ask("bob", "/ray/api/version?dies=127.0.0.1", "POST", X_Api_Key=key_of("bob"))
    told = {(line["key"], line["request"]["uri"], line["status"]) for line in head.log(4)}
    assert told == {
        *(("dan", "/shop", 200), ("ann", "/shop", 403)),
        *(("", "/ray/", 401), ("bob", "/ray/api/version", 502)),
    }
    secret = {disk.at(layout.CADDY_CONFIG), disk.at(layout.TOKEN)}
    for file in {path for path in head.folder.rglob("*") if path.is_file()} - secret:
        assert not any(word in file.read_text() for word in (TOKEN, *map(key_of, RIGHTS))), file


def test_the_log_is_rotated(head):
    folder = disk.at(layout.GATEWAY_LOGS)
    for _ in range(45):
        head.ask(None, "/" + "a" * 500_000)
    until(lambda: list(folder.glob("access-*.log.gz")))
    assert disk.at(layout.GATEWAY_LOG).stat().st_size < 20 << 20


def test_a_head_learns_which_key_submitted_a_job(head):
    head.load(keys={**RIGHTS, "joe": "submit"})
    for name, job in (("bob", "one"), ("bob", "two"), ("joe", "two"), ("ann", "three")):
        body = json.dumps({"submission_id": job, "runtime_env": {"env_vars": {"A": "hush"}}})
        head.ask(name, "/ray/api/jobs/", "POST", body)
    until(lambda: submitters.read() == {"one": "bob", "two": "joe"})
    assert "hush" not in disk.read_text(layout.GATEWAY_SUBMISSIONS) + json.dumps(head.log(4))


def test_the_state_port_leads_nowhere_and_its_metrics_take_the_token(head):
    def fetch(path, token=None):
        return asking.fetch("127.0.0.1", head.state_port, path, token)

    head.ask("cat", "/shop")
    assert "caddy_http_requests_total" in fetch("/metrics", TOKEN)
    for path in ("/metrics", "/-/submissions", "/shop", "/ray/", "/config/"):
        assert fetch(path) is fetch(path, key_of("bob")) is None


def test_a_renewed_certificate_is_used_at_once_and_clients_need_no_new_trust(head):
    for days in (20, 30):
        head.put(layout.GATEWAY_PEM, pem := certificate(days))
        assert not loading.is_loaded()
        assert loading.main([]) == 0
        assert loading.is_loaded()
        served = asking.gateways_seen().answering["head"].certificate
        assert served in pem
        assert head.ask("cat", "/shop").status == 200
    head.put(
        layout.GATEWAY_PEM, NewCertificate(NewAuthority("lab").run(), "lab", ["127.0.0.1"], 9).run()
    )
    assert loading.main([]) == 0
    with pytest.raises(ssl.SSLCertVerificationError):
        head.ask("cat", "/shop")


def test_a_head_sees_which_gateways_answer_and_which_has_the_address(head):
    head.load(told={"heads": {"head": "127.0.0.1", "off": "127.0.0.4"}, "floating": "127.0.0.1"})
    seen = asking.gateways_seen()
    assert ({*seen.answering}, seen.holder) == ({"head"}, "head")
    assert seen.answering["head"].gateway == seen.listed == head.gateway


def test_a_head_that_missed_a_change_of_keys_does_not_open(head, capsys):
    head.load(keys={"cat": "apps"}, told={"generation": 2})
    head.write(told={"host": "late", "generation": 1})
    assert loading.main([]) == 1
    assert "missed a run that changed the keys" in capsys.readouterr().out
    assert head.ask("dan", "/shop").status == 401


def test_a_config_that_caddy_refuses_leaves_the_old_one_in_force(head, capsys):
    head.put(layout.GATEWAY_PEM, "damaged")
    assert loading.main([]) == 1
    assert "Caddy refuses its config" in capsys.readouterr().out
    assert not loading.is_loaded()
    assert head.ask("cat", "/shop").status == 200
