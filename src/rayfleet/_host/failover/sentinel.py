"""One head's Sentinel: whom it takes for the primary, and what can be asked of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from rayfleet._host.failover.valkey import Connection, pairs
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.heads import Heads

# A gap of 2 s can look like one of 3 to TCP, and must not count.
_DOWN_AFTER_MS = 4000
_FAILOVER_MS = 5000
# After a pause or a step of its clock Sentinel only watches for a while: by default for 30 s.
_TILT_MS = 10_000


@frozen
class Vote:
    """Whom one Sentinel takes for the primary, and since which election."""

    primary: str
    epoch: int
    is_electing: bool = False


def latest(votes: Collection[Vote]) -> Vote | None:
    """The outcome of the latest election that any of them knows of."""
    counts = Counter(vote.primary for vote in votes)
    return max(votes, key=lambda vote: (vote.epoch, counts[vote.primary]), default=None)


def settings(vote: Vote, port: int, majority: int, addresses: Iterable[str]) -> str:
    """A Sentinel's first file. It names the replicas, since a dead primary cannot."""
    name = layout.STORE_NAME
    lines = [
        f"monitor {name} {vote.primary} {port} {majority}",
        f"down-after-milliseconds {name} {_DOWN_AFTER_MS}",
        f"failover-timeout {name} {_FAILOVER_MS}",
        f"parallel-syncs {name} 4",
        f"config-epoch {name} {vote.epoch}",
        f"current-epoch {vote.epoch}",
        *(f"known-replica {name} {other} {port}" for other in addresses if other != vote.primary),
    ]
    return "".join(f"sentinel {line}\n" for line in lines)


class Sentinel:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @classmethod
    def at(cls, address: str, heads: Heads) -> Sentinel:
        return cls(Connection((address, heads.ports["sentinel"])))

    def vote(self) -> Vote:
        said = pairs(self._ask("MASTER"))
        primary = self._ask("GET-MASTER-ADDR-BY-NAME")[0]  # which knows of a promotion sooner
        return Vote(primary, int(said["config-epoch"]), "failover_in_progress" in said["flags"])

    def candidates(self) -> dict[str, int]:
        """The replicas that it would hand over to, with the priority that it last saw."""
        return {
            replica["ip"]: int(replica["slave-priority"])
            for replica in map(pairs, self._ask("REPLICAS"))
            if replica["flags"] == "slave"
            and replica["master-link-status"] == "ok"
            and int(replica["slave-priority"])
        }

    def acquaintances(self) -> dict[str, bool]:
        """The other hosts that it knows, and whether it finds anything of theirs down."""
        known = [pairs(peer) for kind in ("SENTINELS", "REPLICAS") for peer in self._ask(kind)]
        down = {peer["ip"] for peer in known if "s_down" in peer["flags"]}
        return {peer["ip"]: peer["ip"] in down for peer in known}

    def configure(self, majority: int) -> None:
        if int(pairs(self._ask("MASTER"))["quorum"]) != majority:
            self._ask("SET", "quorum", majority)
        self._connection.ask("SENTINEL", "DEBUG", "tilt-period", _TILT_MS)

    def hand_over(self) -> None:
        """Has the best replica take over once it has every write."""
        self._ask("FAILOVER", "COORDINATED")

    def forget_others(self) -> None:
        """Those that are alive make themselves known again within seconds."""
        self._ask("RESET")

    def dismiss(self) -> None:
        self._ask("REMOVE")

    def end(self) -> None:
        """systemd starts it again. No answer comes, so this raises StoreError."""
        self._connection.ask("SHUTDOWN")

    def close(self) -> None:
        self._connection.close()

    def _ask(self, verb: str, *more: object) -> Any:
        return self._connection.ask("SENTINEL", verb, layout.STORE_NAME, *more)
