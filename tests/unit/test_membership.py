"""Hosts that the cluster no longer wants, on the model."""

import pytest

from rayfleet._findings import Code
from rayfleet._host.wire import layout
from rayfleet._host.wire.records import Membership
from rayfleet._verify.diagnose import diagnose


def why_out_after_a_boot(site, machine):
    site.world[machine].power_on()
    site.world.settle()
    return site.world[machine].process.kept_out


@pytest.fixture(params=[1, 3], ids=["one head", "three heads"])
def site(request, bare):
    bare.heads = request.param
    bare.deployed().world["w3"].power_off()
    return bare


def test_a_host_that_was_held_while_off_stays_out_until_the_hold_is_lifted(site):
    site.variables["w3"] = {"ray_hold": "a new fan"}
    assert "keep w3 out: it is on hold: a new fan" in site.told()
    site.deployed()
    assert why_out_after_a_boot(site, "w3") == "it is on hold: a new fan"
    site.variables["w3"] = {"ray_labels": {"fan": "new"}}
    cause = diagnose("w3", site.world._examine(site.world["w3"]), None)
    assert (cause.code, "a new fan" in cause.message) == (Code.HOST_KEPT_OUT, True)
    assert site.restarted_by() == {"w3"}
    assert site.world.trips.index(("w3", "Stop")) < site.world.trips.index(
        ("head", "Publish", "Write")
    )
    assert ("w3" in site.world.up(), site.plan().phases) == (True, [])


def test_a_hold_that_is_lifted_while_the_host_is_still_off_lets_it_in(site):
    site.variables["w3"] = {"ray_hold": "a new fan"}
    site.deployed().variables["w3"] = {"ray_optional": True}
    site.run()
    assert why_out_after_a_boot(site, "w3") is None


def test_a_run_that_leaves_a_held_host_out_does_not_let_it_in(site):
    site.variables["w3"] = {"ray_hold": "a new fan"}
    site.deployed().variables["w3"] = {}
    site.run(limit=["w2"])
    assert why_out_after_a_boot(site, "w3") == "it is on hold: a new fan"


def test_a_removed_dead_worker_stays_out_also_once_it_is_out_of_the_inventory(site):
    assert site.run("remove", limit=["w3"]).report.ok
    assert why_out_after_a_boot(site, "w3") == "it was removed from the cluster"
    site.world["w3"].power_off()
    del site.routes["w3"]
    site.deployed()
    assert why_out_after_a_boot(site, "w3") == "it was removed from the cluster"
    assert site.plan().phases == []


def test_so_does_one_that_was_only_taken_out_of_the_inventory(site):
    del site.routes["w3"]
    site.deployed()
    assert why_out_after_a_boot(site, "w3") == "it is no longer in the inventory"
    site.routes["w3"] = "w3"
    assert "w3" in site.deployed().world.up()


def test_and_one_whose_name_another_machine_has_taken(site):
    site.world.image("new")
    site.routes["w3"] = "new"
    site.deployed()
    assert why_out_after_a_boot(site, "w3") == "the machine at 192.0.2.14 has taken its name"
    assert "new" in site.world.up()


def test_one_that_missed_a_change_of_its_packages_waits_for_them(site):
    site.variables["w3"] = {"ray_optional": True}
    site.shared["ray_pip_packages"] = ["numpy"]
    site.run()
    site.run()
    assert why_out_after_a_boot(site, "w3") == "it missed a change of its packages"
    assert "w3" in site.deployed().world.up()


def test_one_that_missed_only_other_hosts_changes_rejoins(site):
    site.variables |= {"w3": {"ray_optional": True}, "w2": {"ray_pip_packages": ["numpy"]}}
    site.run()
    assert why_out_after_a_boot(site, "w3") is None


def test_a_running_worker_that_is_taken_out_of_the_inventory_keeps_its_work(running):
    running.world.run_actor("a", "w3")
    del running.routes["w3"]
    assert ("w3", Code.NODE_UNEXPECTED) in running.run().codes
    assert "a" in running.world.actors


def test_a_renamed_host_is_not_kept_out_under_its_old_name(running):
    running.routes["w4"] = running.routes.pop("w3")
    running.deployed()
    assert Membership.read(running.world["head"].text(layout.MEMBERSHIP)).out == {}
    assert running.plan().phases == []


@pytest.mark.parametrize("how", ["removed", "held"])
def test_a_run_for_one_worker_tells_every_head_so_the_leaders_loss_changes_nothing(bare, how):
    bare.heads = 3
    bare.deployed().variables["w3"] = {"ray_hold": "a new fan"} if how == "held" else {}
    assert bare.run("converge" if how == "held" else "remove", limit=["w3"]).report.ok
    (text,) = {bare.world[name].text(layout.MEMBERSHIP) for name in ("head", "w1", "w2")}
    assert list(Membership.read(text).out) == ["w3"]

    bare.world["head"].power_off()
    bare.variables["w3"] = {}
    assert bare.run(limit=["w3"]).report.hosts["w3"].live
    assert Membership.read(bare.world["w1"].text(layout.MEMBERSHIP)).serial == (
        Membership.read(text).serial + 1
    )


def test_a_head_that_missed_a_change_gets_it_and_does_not_undo_it(bare):
    bare.heads = 3
    bare.deployed().world["w3"].power_off()
    bare.world["head"].power_off()
    bare.run("remove", limit=["w3"])
    del bare.routes["w3"]
    bare.world["head"].power_on()
    bare.deployed()
    (text,) = {bare.world[name].text(layout.MEMBERSHIP) for name in ("head", "w1", "w2")}
    assert Membership.read(text).out == {"w3": "it was removed from the cluster"}


@pytest.mark.parametrize("text", ["", '{"format": 1, "serial": "2"}', '{"format": 1, "out": []}'])
def test_a_damaged_membership_is_written_again(running, text):
    running.world["head"].put(layout.MEMBERSHIP, text)
    assert running.restarted_by() == set()
    assert len(Membership.read(running.world["head"].text(layout.MEMBERSHIP)).members) == 4


def test_a_gcs_that_has_missed_the_list_is_given_it_again(running):
    host = running.world["w3"]
    host.process.kept_out = "it is on hold: a new fan"
    assert running.restarted_by() == {"w3"}
    assert ("head", "Publish") in running.world.trips
