"""The gateway: what callers at the floating address notice of faults and changes, and its cost."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.rig import Rig, Row, Stopwatch, bare_hosts
from lab.caller import Orders, Tally
from lab.gateway import KEYS, LAPTOP, URL, calling, cut_power, restore_power, variables
from lab.heads import HEADS
from rayfleet._report import Report

_HOSTS = (*HEADS, "worker1")
_FIRST_TRY_SECONDS = 4
_OUTAGE_SECONDS = 25
_TURN_SECONDS, _TURNS = 3, 3  # in each round


def _deploy(rig: Rig, version: str = "one") -> Orders:
    """Three heads and a worker, and the orders for steady POSTs to their floating address."""
    shared = variables(rig.folder / "echo", version)
    rig.inventory(_HOSTS, ray_firewall=True, ray_serve_allow=[LAPTOP], **shared)
    inventory = json.loads((path := rig.folder / "hosts.json").read_text())
    for name in HEADS[1:]:
        inventory["ray_head"]["hosts"][name] = inventory["ray_worker"]["hosts"].pop(name)
    path.write_text(json.dumps(inventory))
    rig.play()
    return Orders([f"{URL}/echo"], str(KEYS["cat"]["key"]), rig.command("rayfleet", "trust"))


def _report(rig: Rig) -> Report:
    return Report.from_dict(json.loads(rig.command("ray-verify", "--wait=180", "--format=json")))


def _row(name: str, tally: Tally) -> Row:
    return (name, str(tally.calls), str(len(tally.failures)), f"{tally.longest:.1f} s")


def power_cuts(rig: Rig) -> Iterator[Row]:
    """Each host in turn, with a caller that gives up on a first try and makes one more."""
    with bare_hosts(_HOSTS, "keepalived"):
        orders = replace(_deploy(rig), tries=2, timeout=_FIRST_TRY_SECONDS)
        for host in _HOSTS:
            yield _power_cut(rig, orders, host)


def _power_cut(rig: Rig, orders: Orders, host: str) -> Row:
    report = _report(rig)
    replicas = report.apps["echo"].replicas["Echo"]
    roles = {
        "the lead": report.leader == host,
        "the address": host in report.gateways and report.gateways[host].has_address,
        f"a replica, of {len(replicas)} hosts that have one": host in replicas,
    }
    with calling(orders) as tally:
        cut_power(host)
        time.sleep(_OUTAGE_SECONDS)
    restore_power(host)
    has = ", ".join(role for role, has_it in roles.items() if has_it) or "none of these"
    return _row(f"{host} loses power, with {has}", tally)


def changes(rig: Rig) -> Iterator[Row]:
    """Planned work, with a caller that never tries again."""
    with bare_hosts(_HOSTS, "keepalived"):
        orders = _deploy(rig)
        works: dict[str, Callable[[], object]] = {
            "A new version of the app": partial(_deploy, rig, "two"),
            "move_head": partial(_move, rig),
            "restart": partial(rig.play, "restart"),
        }
        for name, work in works.items():
            with calling(orders) as tally:
                work()
            yield _row(name, tally)


def _move(rig: Rig) -> None:
    rig.play("move_head", "-e", f"ray_leader={min(set(HEADS) - {_report(rig).leader})}")
    _report(rig)


def throughput(rig: Rig) -> Iterator[Row]:
    with bare_hosts(_HOSTS, "keepalived"):
        yield _throughput(rig, _deploy(rig))


def _throughput(rig: Rig, orders: Orders) -> Row:
    """Both ways lead to the same proxies. They take short turns, as the machine's speed drifts."""
    watch, busy = Stopwatch(), replace(orders, callers=24, pause=0)
    with_a_replica = map(_HOSTS.index, _report(rig).apps["echo"].replicas["Echo"])
    direct = replace(busy, urls=[f"http://10.77.0.{10 + n}:8000/echo" for n in with_a_replica])
    for _ in range(len(rig.rounds) * _TURNS):
        for name, way in (("gateway", busy), ("direct", direct)):
            with calling(way) as tally:
                time.sleep(_TURN_SECONDS)
            watch.note(name, (tally.calls - len(tally.failures)) / tally.seconds)
    through, straight = watch["gateway"], watch["direct"]
    return ("Requests a second", f"{through:.0f}", f"{straight:.0f}", f"{through / straight:.2f}x")
