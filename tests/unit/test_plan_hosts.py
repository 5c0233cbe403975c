"""What is made of a host's hardware, addresses and firewall."""

from dataclasses import replace

import pytest

from rayfleet._declare.values import Untemplated
from rayfleet._plan import layout
from rayfleet._plan.observed import File, Network
from tests.unit.planning import NAMES, Paper, content

CARDS = "0, NVIDIA H100 80GB HBM3\n1, NVIDIA H100 80GB HBM3\n2, Tesla T4\n"
THREE = [("lo", "127.0.0.1"), ("docker0", "172.17.0.1"), ("a", "192.0.2.1"), ("b", "203.0.113.1")]
NFT = {"nft": "/usr/sbin/nft", "table": None, "ssh_ports": [22]}


@pytest.fixture
def paper():
    return Paper()


def with_hardware(paper, name, **changes):
    paper.alter(name, hardware=replace(paper.hosts[name].hardware, **changes))


@pytest.mark.parametrize(
    ("output", "cards"),
    [
        (CARDS, {0: "NVIDIA H100 80GB HBM3", 1: "NVIDIA H100 80GB HBM3", 2: "Tesla T4"}),
        ("index, name\r\n0, Quadro, rev 2\r\n", {0: "Quadro, rev 2"}),
        ("No devices were found\n", {}),
        ("0, Tesla T4\nWARNING: infoROM is corrupted at gpu 0000:00:04.0\n", {0: "Tesla T4"}),
        (None, {}),
    ],
)
def test_reading_nvidia_smi(paper, output, cards):
    assert replace(paper.hosts["w1"].hardware, nvidia_smi=output).gpus == cards


def test_cards_are_offered_as_found_or_as_chosen(paper):
    for name in ("w1", "w2"):
        with_hardware(paper, name, nvidia_smi=CARDS)
    paper.variables["w2"] = {"ray_gpus": [2], "ray_resources": {"job": {"per": {"GPU": 0.25}}}}
    plan = paper.plan()
    assert "--num-gpus=3" in content(plan, "w1")
    for expected in ("--num-gpus=1", "CUDA_VISIBLE_DEVICES=2\n", "gpu-model=Tesla-T4,", '"job": 4'):
        assert expected in content(plan, "w2")


@pytest.mark.parametrize(
    ("resolved", "arrival", "route", "asked", "chosen"),
    [
        (["192.0.2.1"], "203.0.113.1", "203.0.113.1", None, "192.0.2.1"),
        (["127.0.1.1"], "192.0.2.1", "203.0.113.1", None, "192.0.2.1"),
        (["198.51.100.7"], None, "203.0.113.1", None, "203.0.113.1"),
        (["192.0.2.1"], None, None, "b", "203.0.113.1"),
        (["192.0.2.1"], None, None, "203.0.113.0/24", "203.0.113.1"),
    ],
)
def test_the_heads_address(paper, resolved, arrival, route, asked, chosen):
    paper.alter("head", network=Network(THREE, resolved, arrival, route))
    paper.variables["head"]["ray_node_ip"] = asked
    assert paper.plan().hosts["head"].address == chosen


def test_refusals_come_together(paper):
    with_hardware(paper, "head", machine="riscv64")
    paper.alter("w1", accounts=replace(paper.hosts["w1"].accounts, service_uid=1001))
    paper.alter("w1", files={layout.UNIT: File(0o644, "root", "root", text="[Service]")})
    paper.alter("w2", network=replace(paper.hosts["w2"].network, route_source=None))
    assert paper.refusals() == {
        ("head", "python-unusable"),
        ("w1", "user-conflict"),
        ("w1", "foreign-file"),
        ("w2", "address-not-on-host"),
    }


def test_a_derived_object_store_is_checked_on_the_hardware(paper):
    paper.variables["w1"]["ray_resources"] = {"object_store_memory": "60%"}
    paper.variables["w2"]["ray_resources"] = {"object_store_memory": "0.01%"}
    assert paper.refusals() == {("w1", "object-store-too-large"), ("w2", "size-invalid")}


def test_two_names_for_one_machine_are_refused(paper):
    paper.alter("w2", network=paper.hosts["w1"].network)
    assert paper.refusals() == {("w2", "address-shared")}


def test_pythons_must_match_to_the_patch_unless_told_otherwise(paper):
    paper.alter("w2", python={"path": "/usr/bin/python3.11", "version": "3.11.9"})
    assert paper.refusals() == {("w2", "python-mismatch")}
    paper.shared["ray_env"] = {"RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor"}
    assert "MATCH_LEVEL=minor" in content(paper.plan(), "w2", layout.CLIENT_ENV)


def test_a_value_that_waits_for_facts_is_never_deployed_as_nothing(paper):
    paper.shared["ray_gather_facts"] = True
    paper.variables["w1"]["ray_resources"] = {"cores": Untemplated("facts")}
    assert paper.refusals() == {("w1", "facts-needed")}


def test_workers_need_a_deployed_head(paper):
    assert paper.refusals(["w1"], left_out=["head", "w2"]) == {("head", "head-not-ready")}


def test_the_firewall_keeps_a_host_that_is_out_of_reach_and_spares_ssh(paper):
    paper.shared |= {"ray_firewall": True, "ray_firewall_allow": ["203.0.113.0/24"]}
    for name in NAMES:
        paper.alter(name, firewall=NFT)
    peers = File(0o644, "root", "root", text='{"w2": "192.0.2.12", "gone": "192.0.2.99"}')
    paper.alter("head", files={layout.PEERS: peers})
    rules = paper.plan(["head", "w1"]).hosts["w1"].firewall.entries[0].content
    assert "{ 192.0.2.10, 192.0.2.11, 192.0.2.12, 203.0.113.0/24 }" in rules

    paper.alter("w1", firewall=NFT | {"ssh_ports": [12222]})
    paper.alter("w2", firewall=NFT | {"nft": None})
    assert paper.refusals() == {("w1", "port-in-use"), ("w2", "no-nftables")}
