"""The resources that a node offers while its host has something."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from rayfleet._host import offers
from rayfleet._host.node.resizer import Resizer
from rayfleet._host.offers import AMOUNT, SetOffers
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.wire import layout
from tests.unit.model.site import Site

MINILM = "rayfleet/files/minilm"


class Raylet:
    def __init__(self):
        self.asked = []

    def resize_raylet_resource_instances(self, node_id, changes, timeout):
        self.asked.append(changes)
        return changes


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.shared = {"ray_protect_work": True}
    site.variables["w1"] = {"ray_resources": {"slots": 1}}
    site.deployed().world["w1"].do(SetOffers("files", ["minilm"]))
    return site


def live_change(machine):
    return json.loads(machine.text(layout.RESIZE))["resources"]


def test_the_resizer_follows_the_folder_and_each_kind_is_set_apart(site):
    machine, raylet, resizer = site.world["w1"], Raylet(), Resizer(["--num-cpus=1"], ())
    for kind, names in [("env", []), ("env", ["torch"]), ("env", ["torch"]), ("files", [])]:
        machine.do(SetOffers(kind, names))
        with machine.entered():
            resizer.resize(raylet, "id", ())
    assert raylet.asked == [{MINILM: AMOUNT}, {"rayfleet/env/torch": AMOUNT}, {MINILM: 0}]


def test_an_offer_is_no_drift_and_no_change(site):
    assert site.world["w1"].offer()[0][MINILM] == AMOUNT
    assert site.plan().phases == []
    assert site.run().codes == set()


def test_a_supervisor_that_reads_only_the_live_change_gets_offers_and_totals(site):
    machine = site.world["w1"]
    assert live_change(machine) == {MINILM: AMOUNT}
    site.world.run_actor("busy", "w1")
    site.variables["w1"] = {"ray_resources": {"slots": 2}}
    assert site.restarted_by() == set()
    assert live_change(machine).items() >= {MINILM: AMOUNT, "slots": 2}.items()
    machine.do(SetOffers("files", []))
    assert (live_change(machine)["slots"], MINILM in live_change(machine)) == (2, False)


def test_a_run_and_a_daemon_that_write_at_once_lose_nothing(site):
    def keep_offering():
        for count in range(100):
            offers.put("files", [f"data{count}"])

    machine = site.world["w1"]
    with machine.entered(), ThreadPoolExecutor() as pool:
        daemon, ledger = pool.submit(keep_offering), Ledger.load()
        for slots in range(100):
            offers.SetTotals({"slots": slots}).run(ledger)
            assert live_change(machine)["slots"] == slots
        daemon.result()
    assert live_change(machine) == {"slots": 99, "rayfleet/files/data99": AMOUNT}
