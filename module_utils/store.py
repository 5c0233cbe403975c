"""The store of several heads: joining it, hearing how the heads stand, and handing over."""

from __future__ import annotations

import json
import pwd
import re
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import host, layout, services
from .ledger import Ledger

# A gap of 2 s can look like one of 3 to TCP, and must not count.
_DOWN_AFTER_MS = 4000
_FAILOVER_MS = 5000
_USUAL_PRIORITY = 100
_PATIENCE = 60


def primary() -> str | None:
    state = host.read_text(layout.SENTINEL_STATE) or ""
    match = re.search(rf"^sentinel monitor {layout.STORE_NAME} (\S+)", state, re.MULTILINE)
    return match[1] if match else None


def beacons() -> dict[str, dict[str, str]]:
    heads = host.read_map(layout.HEADS)

    def listen(address: str) -> Any:
        where = (address, heads["ports"]["beacon"])
        with suppress(OSError, ValueError), socket.create_connection(where, 1.5) as beacon:
            beacon.settimeout(4)
            return json.loads(beacon.makefile().readline())
        return None

    addresses = heads.get("addresses", {})
    with ThreadPoolExecutor(8) as pool:
        heard = dict(zip(addresses, pool.map(listen, addresses.values())))
    return {name: said for name, said in heard.items() if said}


def join(
    ledger: Ledger, address: str, primary: str, ports: Mapping[str, int], majority: int
) -> None:
    services.stop(layout.STORE_SERVICES)
    ledger.claim(layout.STORE)
    name, where = layout.STORE_NAME, f"{primary} {ports['store']}"
    store = ['save ""', f"min-replicas-to-write {majority - 1}"]
    sentinel = [
        f"sentinel monitor {name} {where} {majority}",
        f"sentinel down-after-milliseconds {name} {_DOWN_AFTER_MS}",
        f"sentinel failover-timeout {name} {_FAILOVER_MS}",
        f"sentinel parallel-syncs {name} 4",
    ]
    with host.as_service():
        Path(layout.STORE).mkdir(mode=0o700, exist_ok=True)
        uid = pwd.getpwnam("ray").pw_uid
        for path, lines in (
            (layout.STORE_STATE, store + [f"replicaof {where}"] * (primary != address)),
            (layout.SENTINEL_STATE, sentinel),  # last, since it tells that the host has joined
        ):
            host.write(path, "\n".join(lines) + "\n", 0o600, "ray", uid)


def hand_over(_: Ledger, successors: Sequence[str]) -> None:
    """Sentinel takes no name, so the successor is given the best priority for the while."""
    if _primary_now() in successors:
        return
    successor = _await("no other head is in step", lambda: _in_step(successors, _USUAL_PRIORITY))
    _set_priority(successor, 1)
    try:
        _await("Sentinel has not seen the successor", lambda: _in_step([successor], 1))
        _await("Sentinel has not moved the store", lambda: _move_to(successor))
    finally:
        _set_priority(successor, _USUAL_PRIORITY)


def _move_to(successor: str) -> bool:
    if _primary_now() == successor:
        return True
    with suppress(host.HostError):  # one is under way
        _sentinel("FAILOVER", "COORDINATED")
    return False


def _await(failure: str, find: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + _PATIENCE
    while not (found := find()):
        if time.monotonic() > deadline:
            raise host.HostError(f"{failure} in {_PATIENCE} s; see `journalctl -u ray-sentinel`")
        time.sleep(0.3)
    return found


def _primary_now() -> str:
    return str(_sentinel("GET-MASTER-ADDR-BY-NAME")[0])


def _in_step(addresses: Sequence[str], priority: int) -> str | None:
    """The first of these that could take over, with this priority or a better one."""
    able = {
        replica["ip"]
        for replica in _sentinel("REPLICAS")
        if replica["flags"] == "slave"
        and replica["master-link-status"] == "ok"
        and int(replica["slave-priority"]) <= priority
    }
    return next(filter(able.__contains__, addresses), None)


def _set_priority(address: str, priority: int) -> None:
    port, pem = host.read_map(layout.HEADS)["ports"]["store"], layout.STORE_PEM
    tls = ("--tls", "--cacert", pem, "--cert", pem, "--key", pem)
    _ask("-h", address, "-p", port, *tls, "CONFIG", "SET", "replica-priority", priority)
    _ask("-h", address, "-p", port, *tls, "CONFIG", "REWRITE")


def _sentinel(verb: str, *more: str) -> Any:
    return _ask("-s", layout.SENTINEL_SOCKET, "SENTINEL", verb, layout.STORE_NAME, *more)


def _ask(*words: object) -> Any:
    cli = f"{layout.valkey(host.read_map(layout.HEADS)['valkey'])}/bin/valkey-cli"
    return json.loads(host.run(cli, "-e", "--json", *words, timeout=10))
