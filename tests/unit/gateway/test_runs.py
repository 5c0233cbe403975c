"""The gateway in runs on the model."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from cryptography import x509

from rayfleet._declare import portable
from rayfleet._findings import Code
from rayfleet._host.credentials.certificates import NewAuthority
from rayfleet._host.failover.actions import HandOver
from rayfleet._host.gateway.certificate import NewCertificate
from rayfleet._host.gateway.diverting import DivertCallers
from rayfleet._host.wire import layout
from rayfleet._render import prometheus
from rayfleet._verify import monitoring
from rayfleet._verify.report import live_report
from tests.unit.gateway.rig import key_of
from tests.unit.model.site import Site
from tests.unit.model.world import Fault, KilledError

HEADS = ("h1", "h2", "h3")
FLOATING = "192.0.2.100"
# As /proc/net/route has 192.0.2.0/24, and a default route.
ROUTES = """Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT
eth0 00000000 010200C0 0003 0 0 0 00000000 0 0 0
eth0 000200C0 00000000 0001 0 0 0 00FFFFFF 0 0 0
"""
APP = {"shop": {"serve": {"import_path": "main:app", "route_prefix": "/shop"}}}


def keys(**rights):
    return {name: {"key": key_of(name), "may": may} for name, may in rights.items()}


@pytest.fixture
def three(tmp_path):
    site = Site(tmp_path, (*HEADS, "w1"))
    site.heads = 3
    for machine in site.world.machines.values():
        machine.put("/proc/net/route", ROUTES, ours=False)
    return site


def opened(site, **more):
    site.shared |= {"ray_gateway": True, "ray_gateway_keys": keys(ann="view", cat="apps"), **more}
    return site


@pytest.fixture
def floating(three):
    return opened(three, ray_gateway_address=FLOATING).deployed()


def verified(site, days_later=0):
    site.plan()
    cluster = site.head.read()
    if days_later:
        start = certificate_of(site, site.head.fleet.head).not_valid_before_utc
        cluster = replace(cluster, time=(start + timedelta(days=1 + days_later)).timestamp())
    return live_report(site.head.fleet, cluster, site.head.fleet.nodes)


def found(site, **more):
    return {(f.host, f.code) for f in verified(site, **more).findings}


def certificate_of(site, name):
    return x509.load_pem_x509_certificate(site.world[name].gateway.certificate.encode())


def test_without_the_variable_nothing_of_it_is_there(running):
    head = running.world["head"]
    assert [path for path in head.listing("/etc", "/opt") if "gateway" in path] == []
    assert not head.has(layout.CADDIES)
    assert not any("gateway" in name for name in running.fleet().nodes["head"].ports)


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("heads", [1, 3])
def test_it_comes_and_goes_with_no_restart_of_a_head_or_a_node(three, heads, tls):
    three.heads = heads
    three.shared = {"ray_tls": tls}
    three.deployed()
    assert opened(three, ray_gateway_address=FLOATING).restarted_by() == set()
    assert three.plan().phases == []
    for name in HEADS[:heads]:
        names = certificate_of(three, name).extensions.get_extension_for_class(
            x509.SubjectAlternativeName
        )
        assert {str(n.value) for n in names.value} == {name, three.world[name].address, FLOATING}
        authority = x509.load_pem_x509_certificate(
            three.world["h1"].text(layout.AUTHORITY).encode()
        )
        certificate_of(three, name).verify_directly_issued_by(authority)
    assert not three.world["w1"].has(layout.CADDIES)
    three.shared |= {"ray_gateway": False, "ray_gateway_keys": None, "ray_gateway_address": None}
    assert ("h1", Code.GATEWAY_DRIFT) in found(three)
    assert three.restarted_by() == set()
    assert three.world.election.lost == 0
    left = three.world["h1"].listing("/etc", "/opt", "/run")
    assert [path for path in left if "gateway" in path or "ray-address" in path] == []


def test_a_change_of_keys_reloads_the_gateways_and_shows_no_key(floating):
    floating.shared["ray_gateway_keys"] = keys(ann="view", new="apps")
    assert found(floating) == {(name, Code.GATEWAY_DRIFT) for name in HEADS}
    told = floating.told() + repr(floating.plan()) + repr(floating.fleet())
    assert "update the gateway's keys and routes" in told
    assert floating.restarted_by() == set()
    done = {kind for _, *kinds in floating.world.trips for kind in kinds}
    assert done & {"LoadGateway", "Enable", "Stop", "IssueCertificate"} == {"LoadGateway"}
    assert found(floating) == set()
    assert key_of("new") not in told + json.dumps(verified(floating).to_dict())
    for machine in floating.world.machines.values():
        files = machine.listing("/").items()
        holding = {path: mode for path, (mode, _, text) in files if key_of("new") in (text or "")}
        assert holding == ({layout.CADDY_CONFIG: 0o100600} if machine.name in HEADS else {})


def test_a_reload_that_a_killed_run_owes_is_made(floating):
    floating.shared["ray_gateway_keys"] = keys(ann="view")
    floating.world.faults.append(Fault("killed", "h3", "LoadGateway"))
    with pytest.raises(KilledError):
        floating.run()
    assert ("h3", Code.GATEWAY_DRIFT) in found(floating)
    floating.deployed()
    assert found(floating) == set()


def test_a_head_that_missed_a_change_of_keys_can_tell(floating):
    floating.world["h3"].power_off()
    floating.shared["ray_gateway_keys"] = keys(ann="view")
    assert ("h3", Code.GATEWAY_DOWN) in floating.run().codes
    assert [floating.world[name].gateway.gateway.generation for name in HEADS] == [2, 2, 1]
    assert floating.world["h3"].address in floating.world["h1"].text(layout.KEEPALIVED_CONFIG)
    floating.world["h3"].power_on()
    floating.deployed()
    assert floating.world["h3"].gateway.gateway.generation == 2


def test_the_gateway_stops_with_the_cluster_and_returns_with_it(floating):
    assert floating.run("stop").report.ok
    assert floating.world["h2"].unit(layout.GATEWAY_SERVICE).stopped
    assert floating.world["h2"].unit(layout.ADDRESS_SERVICE).stopped
    assert found(floating.deployed()) == set()


def test_an_address_that_nobody_holds_is_an_error(floating):
    for name in HEADS:
        del floating.world[name].active[layout.ADDRESS_SERVICE]
    assert found(floating) == {(None, Code.GATEWAY_DOWN)}
    assert found(floating.deployed()) == set()


@pytest.mark.parametrize("address", ["198.51.100.7", "192.0.2.255", "192.0.2.0"])
def test_an_address_off_the_heads_network_is_refused(three, address):
    refusals = opened(three, ray_gateway_address=address).refusals()
    assert refusals == {(name, Code.ADDRESS_NOT_ON_HOST) for name in HEADS}
    assert "it is on 192.0.2.0/24" in three.said


def test_an_address_that_is_taken_is_refused_unless_it_is_ours(three):
    three.world["h2"].neighbours[FLOATING] = "02:00:00:00:00:09"
    assert opened(three, ray_gateway_address=FLOATING).refusals() == {("h2", Code.ADDRESS_SHARED)}
    assert "02:00:00:00:00:09" in three.said
    assert opened(three, ray_gateway_address=three.world["w1"].address).refusals() == {
        ("w1", Code.ADDRESS_SHARED)
    }
    three.world["h2"].neighbours.clear()
    opened(three, ray_gateway_address=FLOATING).deployed()
    three.world.image("h2")
    three.world["h2"].put("/proc/net/route", ROUTES, ours=False)
    three.world["h2"].neighbours[FLOATING] = "02:00:00:00:00:01"
    three.deployed()


def test_the_certificate_is_renewed_ahead_with_no_restart(bare):
    opened(bare, ray_tls_days=90).deployed()
    assert found(bare, days_later=59) == set()
    assert found(bare, days_later=61) == {("head", Code.CERTIFICATE_EXPIRING)}
    assert verified(bare, days_later=61).ok
    assert not verified(bare, days_later=91).ok
    old = certificate_of(bare, "head")
    bare.shared["ray_tls_days"] = 300
    assert "it has 90 days left" in bare.told()
    assert bare.restarted_by() == set()
    assert (certificate_of(bare, "head").not_valid_after_utc - old.not_valid_after_utc).days == 210


@pytest.mark.parametrize("tls", [False, True])
def test_rotating_the_secrets_gives_every_gateway_a_certificate_of_the_new_authority(three, tls):
    old = certificate_of(opened(three, ray_tls=tls).deployed(), "h2").issuer
    assert three.run("rotate").report.ok
    (new,) = {certificate_of(three, name).issuer for name in HEADS}
    assert new != old
    assert three.plan().phases == []


def test_the_site_may_bring_its_own_certificate_and_take_it_away_again(bare):
    own = NewCertificate(NewAuthority("site").run(), "site", ["ray.example.org"], 20).run()
    opened(bare, ray_gateway_certificate=own).deployed()
    assert bare.world["head"].text(layout.GATEWAY_PEM) == own
    assert not bare.world["head"].has(layout.AUTHORITY)
    (warning,) = verified(bare).findings
    assert "ray_gateway_certificate" in warning.hint
    del bare.shared["ray_gateway_certificate"]
    assert bare.world["head"].gateway.certificate in own
    assert bare.deployed().world["head"].gateway.certificate not in own


@pytest.mark.parametrize(
    ("variables", "is_final"),
    [
        ({}, False),
        ({"ray_firewall": True}, True),
        ({"ray_firewall": True, "ray_firewall_allow": ["198.51.100.7"]}, True),
        ({"ray_firewall": True, "ray_firewall_allow": ["198.51.100.0/24"]}, False),
    ],
)
def test_verifying_warns_if_taking_a_key_away_is_not_final(bare, variables, is_final):
    opened(bare, ray_gateway_keys=keys(bob="submit"), **variables).deployed()
    assert found(bare) == (set() if is_final else {(None, Code.GATEWAY_AVOIDABLE)})


def test_that_warning_outlasts_the_last_submitter_until_the_token_is_replaced(bare):
    opened(bare, ray_gateway_keys=keys(bob="submit")).deployed()
    assert found(opened(bare).deployed()) == {(None, Code.GATEWAY_AVOIDABLE)}
    assert bare.run("rotate").codes == set()


@pytest.mark.parametrize("firewall", [False, True])
def test_the_proxies_are_closed_to_all_but_the_cluster_and_those_allowed(three, firewall):
    allowed = {"ray_serve_allow": ["198.51.100.0/24"], "ray_firewall_allow": ["203.0.113.0/24"]}
    opened(three, ray_apps=APP, ray_firewall=firewall, **allowed)
    for name in ("h1", "w1"):
        first, last = [
            r for r in three.content(name, layout.RULES).splitlines() if "syn " in r and "drop" in r
        ]
        assert (
            "{ 8000, 9000 } ip saddr != { 192.0.2.10/31, 192.0.2.12/31, 198.51.100.0/24 }" in first
        )
        assert ("10002-19999" in last, "8443" in last) == (firewall, False)
    assert json.loads(three.content("h1", layout.app_spec("shop")))["serve"]["http_options"] == {
        "host": "0.0.0.0",
        "port": 8000,
    }
    for machine in three.world.machines.values():
        assert f'"{machine.address}:8000"' in three.content("h2", layout.CADDY_CONFIG)


def test_callers_are_led_away_from_a_leader_that_hands_over(floating):
    floating.shared["ray_apps"] = APP
    (phase,) = floating.plan("move", leader="h2").phases
    diverting, handing_over = phase.work["h1"]
    assert diverting == DivertCallers(floating.world["h1"].address, check_seconds=1)
    assert isinstance(handing_over, HandOver)


def test_the_heads_watcher_agrees_with_verifying_and_has_no_key(floating):
    declared = json.loads(floating.world["h2"].text(layout.DECLARED))
    floating.plan()
    fleet = portable.load(declared, "h1")
    assert fleet.settings.gateway_keys == {}
    assert live_report(fleet, floating.head.read(), fleet.nodes).findings == ()


def test_prometheus_learns_of_the_gateways(floating):
    del floating.world["h3"].active[layout.GATEWAY_SERVICE]
    metrics = prometheus.render(verified(floating))
    for host, up in zip(HEADS, (1, 1, 0), strict=True):
        assert f'rayfleet_gateway_up{{cluster="ray",host="{host}"}} {up}\n' in metrics
    assert 'rayfleet_gateway_has_address{cluster="ray",host="h1"} 1\n' in metrics
    assert (
        'rayfleet_gateway_certificate_expiry_timestamp_seconds{cluster="ray",host="h2"}' in metrics
    )
    config = monitoring.files(floating.fleet(), floating.head.read(), "t", {})["prometheus.yml"]
    assert '["192.0.2.12:6470"]' in config.partition("ray-ray-gateway")[2]
