"""How several heads stand, by what each says on its beacon."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding
from rayfleet._verify.live import Cluster

Beacon = Mapping[str, str]
Beacons = Mapping[str, Beacon]
_STATES = {
    "standby": "it is a standby",
    "starting": "it is taking over",
    "open": "it is taking over",
}


def is_ready(said: Beacon | None) -> bool:
    return said is not None and said["state"] in ("leader", "standby") and not said["why"]


def complaint(said: Beacon | None) -> str:
    if said is None:
        return "it is off or cut off, or ray-head.service does not run there"
    return said["why"] or _STATES.get(said["state"], said["state"])


def no_leader(answer: Mapping[str, Any]) -> Finding:
    beacons, majority = answer["beacons"], answer["heads"]["majority"]
    if len(beacons) < majority:
        cause = f"it takes {majority} heads, and {len(beacons)} can be heard"
        hint = "Bring another head back, and the cluster returns by itself."
    else:
        cause = "the heads are choosing one, or cannot reach each other's stores"
        hint = "Wait half a minute. Then look at `journalctl -u ray-head -u ray-sentinel` on them."
    said = tuple(f"{name}: {complaint(beacons.get(name))}" for name in answer["heads"]["addresses"])
    return Finding(Code.NO_LEADER, None, f"there is no leader: {cause}", hint, evidence=said)


def check(fleet: Fleet, cluster: Cluster, chosen: Collection[str]) -> Iterator[Finding]:
    if not (fleet.settings.failover and cluster.leader):
        return
    down = [name for name in fleet.heads if not is_ready(cluster.beacons.get(name))]
    for name in filter(chosen.__contains__, down):
        message = f"could not take over: {complaint(cluster.beacons.get(name))}"
        hint = "Look at `journalctl -u ray-head` there, or run the site playbook."
        yield Finding(Code.STANDBY_DOWN, name, message, hint)
    for name in filter(chosen.__contains__, cluster.beacons.keys() - fleet.heads):
        message, hint = "its role is head, but should be worker", "Run the site playbook."
        yield Finding(Code.ROLE_DRIFT, name, message, hint, expected="worker", actual="head")
    if (ready := len(fleet.heads) - len(down)) <= fleet.majority:
        message = f"{ready} heads are ready, so one more loss would stop the cluster"
        hint = f"Bring back or replace {', '.join(down)}."
        yield Finding(Code.MAJORITY_AT_RISK, None, message, hint, "warning", actual=ready)
