"""Asks the head what the cluster looks like. Changes nothing and returns no secret."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Union

from rayfleet._host.apps import observing as apps
from rayfleet._host.credentials import observing as credentials
from rayfleet._host.failover import observing as failover
from rayfleet._host.frozen import frozen
from rayfleet._host.in_ray import probe, work
from rayfleet._host.in_ray.reader import ReadGcs
from rayfleet._host.system import disk, network, programs, services
from rayfleet._host.wire import layout
from rayfleet._host.wire.cluster import Cluster, NoAnswer
from rayfleet._host.wire.gateway import GatewaysSeen
from rayfleet._host.wire.heads import HeadsSeen
from rayfleet._host.wire.messages import Call
from rayfleet._host.wire.records import Record

_READ_SECONDS = 8
_CONNECT_SECONDS = 60
# With its defaults, Ray's client keeps trying for 40 s and more.
IMPATIENT = {"RAY_py_gcs_connect_timeout_s": "3", "RAY_nums_py_gcs_reconnect_retry": "1"}


@frozen
class ReadCluster(Call[Union[Cluster, NoAnswer]]):
    work: bool = False
    """Whether to list the jobs and the actors too."""
    probe: Sequence[str] = ()
    """The nodes to run a task on."""
    probe_seconds: int = 0
    last_try: bool = True
    """Whether to probe although some of those nodes are not there yet."""
    about: Sequence[str] = ()
    """If any workers are named, the answer may leave out the other hosts."""

    @property
    def further_seconds(self) -> int:
        """The most that listing the work and probing add to the time of this call."""
        seconds = work.LISTING_SECONDS if self.work else 0
        if self.probe:
            seconds += _CONNECT_SECONDS + probe.MOST_SECONDS + self.probe_seconds
        return seconds

    def run(self) -> Cluster | NoAnswer:
        record = Record.read(disk.read_text(layout.RECORD))
        if not (gcs := _gcs(record)):
            return NoAnswer("it has not been deployed")
        heads = failover.heads_seen() if gcs[0] == layout.FORWARDER else HeadsSeen()
        if heads.listed:
            if not heads.leader:
                return failover.no_leader(heads)
            gcs = heads.listed.addresses[heads.leader], heads.listed.ports["gcs"]
        found = self._ask(*gcs)
        if isinstance(found, NoAnswer):
            journal = services.journal(layout.HEAD_SERVICE if heads.listed else layout.SERVICE)
            return replace(found, journal=journal, token_flaw=credentials.token_flaw())
        is_lock_damaged = disk.exists(layout.LOCK) and "sets" not in disk.read_map(layout.LOCK)
        return replace(
            found,
            cluster=record.cluster if record else None,
            damaged=[layout.LOCK] if is_lock_damaged else [],
            underway=disk.exists(layout.UNDERWAY),
            certificates=credentials.issued(),
            apps=apps.with_this_head(found.apps, is_standby=failover.is_standby(heads)),
            heads=heads,
            gateways=_gateways(),
        ).about(self.about)

    def _ask(self, ip: str, port: int) -> Cluster | NoAnswer:
        address = f"{ip}:{port}"
        if (answer := network.knock(ip, port).answer) != "open":
            return NoAnswer(f"nothing answers at {address}", no_gcs=answer == "closed")
        seconds = _READ_SECONDS + self.further_seconds
        call = ReadGcs(address, self.work, self.probe, self.probe_seconds, self.last_try)
        # A clean environment, so that no proxy of the caller's comes between us and the GCS.
        env = {**programs.CLEAN_ENVIRONMENT, "RAY_ADDRESS": address, **IMPATIENT}
        try:
            return programs.run_under(
                _python(), call, env=env, umask=0o007, timeout=seconds, **programs.AS_SERVICE
            )
        except programs.TooSlowError:
            return NoAnswer(f"the GCS gave no answer in {seconds} s")
        except programs.HostError as error:
            return NoAnswer(str(error)[-500:])


def _gateways() -> GatewaysSeen:
    if not disk.exists(layout.GATEWAY):
        return GatewaysSeen()
    from rayfleet._host.gateway import asking  # slow to import, for its TLS and HTTP

    return asking.gateways_seen()


def _gcs(record: Record | None) -> tuple[str, int] | None:
    """Where this host finds the GCS, by either of two files, since one may be damaged."""
    client = disk.read_text(layout.CLIENT_ENV) or ""
    if match := re.search(r"^RAY_ADDRESS=(.+):(\d+)$", client, re.MULTILINE):
        return match[1], int(match[2])
    return (record.head_ip, record.head_port) if record else None


def _python() -> str:
    """The Python of the environment in use, or failing that, that of the running service."""
    python = f"{layout.CURRENT}/bin/python"
    if disk.at(python).exists():
        return python
    return next(iter(services.states(layout.SERVICE)[layout.SERVICE].command), python)
