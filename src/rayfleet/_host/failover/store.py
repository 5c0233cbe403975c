"""One head's Valkey: how it stands, and what can be asked of it."""

from __future__ import annotations

import re
from collections.abc import Collection

from rayfleet._host.failover.valkey import Connection, pairs
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.heads import Copy, Heads

STAMP = "rayfleet-stamp"
# Nothing can listen on port 0. A replica of one of these keeps its data, and gives it to nobody.
NOBODY, DISMISSED = "127.0.0.1", "127.0.0.2"
# Sentinel promotes the replica with the lowest priority, and never one with 0.
NEVER, CHOSEN, READY, SLOW, BEHIND, UNREADY = 0, 1, 100, 150, 175, 200
# A write that does not fit would drop both replicas. One that stalls is dropped by repl-timeout.
LIMITS = {
    "client-output-buffer-limit": "replica 0 0 0",
    "proto-max-bulk-len": "2gb",
    "client-query-buffer-limit": "4gb",
}
_SILENCE = 2  # seconds; the primary pings every one


@frozen
class Standing:
    copy: Copy
    is_primary: bool = False
    heads_in_step: int = 0
    """For a primary: those that it counts towards a majority, with itself."""
    replicas: tuple[str, ...] = ()
    """For a primary: the addresses of all that are connected."""
    has_begun: bool = False
    """For a primary: whether the stamp has its term."""
    follows: str | None = None
    """For a replica: its primary's address, unless it has none."""
    is_in_step: bool = False
    is_copying: bool = False
    is_dismissed: bool = False
    priority: int = NEVER
    offset: int = 0
    """How far it has come in the primary's stream. A restart forgets this."""

    @property
    def rank(self) -> tuple[object, ...]:
        """Greater for a newer copy, also between two with one stamp."""
        return (*self.copy.age, self.offset if self.copy.term else 0)


class Store:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @classmethod
    def own(cls) -> Store:
        return cls(Connection(layout.STORE_SOCKET))

    @classmethod
    def at(cls, address: str, heads: Heads) -> Store:
        return cls(Connection((address, heads.ports["store"])))

    def standing(self) -> Standing:
        ask = self._connection.ask
        stamp, is_empty = pairs(ask("HGETALL", STAMP)), not ask("DBSIZE")
        copy = Copy(int(stamp.get("term", 0)), int(stamp.get("count", 0)), is_empty, "cut" in stamp)
        text, info = self._replication()
        offset = int(info.get("slave_repl_offset") or info["master_repl_offset"])
        if info["role"] == "master":
            return Standing(
                copy,
                is_primary=True,
                heads_in_step=int(info.get("min_slaves_good_slaves", 0)) + 1,
                replicas=tuple(re.findall(r"^slave\d+:ip=([^,]+)", text, re.MULTILINE)),
                has_begun=stamp.get("history") == info["master_replid"],
                offset=offset,
            )
        is_alone = info["master_port"] == "0"
        return Standing(
            copy,
            follows=None if is_alone else info["master_host"],
            is_in_step=0 <= int(info["master_last_io_seconds_ago"]) <= _SILENCE
            and info["master_link_status"] == "up",
            is_copying=info["master_sync_in_progress"] == "1",
            is_dismissed=is_alone and info["master_host"] == DISMISSED,
            priority=int(info["slave_priority"]),
            offset=offset,
        )

    def begin_term(self, term: int) -> None:
        history = self._replication()[1]["master_replid"]
        self._connection.together(
            ("HSET", STAMP, "term", term, "count", 0, "history", history), ("HDEL", STAMP, "cut")
        )

    def tick(self) -> None:
        self._connection.ask("HINCRBY", STAMP, "count", 1)

    def set_priority(self, priority: int) -> None:
        self._connection.ask("CONFIG", "SET", "replica-priority", priority)

    def configure(self, majority: int) -> None:
        settings = {**LIMITS, "min-replicas-to-write": majority - 1}
        self._connection.ask("CONFIG", "SET", *(word for pair in settings.items() for word in pair))

    def follow(self, address: str, port: int) -> None:
        self._connection.ask("REPLICAOF", address, port)

    def promote(self) -> None:
        self._connection.ask("REPLICAOF", "NO", "ONE")

    def stand_alone(self, host: str = NOBODY) -> None:
        """Makes it a replica of nobody.

        Sentinel passes over a replica whose link has long been down, however new its copy. Having
        been a primary, for no time at all, makes it forget that link.
        """
        self.set_priority(NEVER)
        self._connection.together(("REPLICAOF", "NO", "ONE"), ("REPLICAOF", host, 0))

    def dismiss(self) -> None:
        self.stand_alone(DISMISSED)
        self.play_dead(True)

    def play_dead(self, is_dead: bool) -> None:
        """A store that refuses PING is down to Sentinel, while other heads can still ask it."""
        self._connection.ask("ACL", "SETUSER", "default", "-ping" if is_dead else "+ping")

    def keep_only(self, versions: Collection[str]) -> list[str]:
        """Drops the tables of all other versions of Ray, and returns their keys."""
        keys = self._connection.ask("KEYS", "RAY*@*")  # a dozen for each version
        gone = [key for key in keys if key.removeprefix("RAY").partition("@")[0] not in versions]
        if gone:
            self._connection.ask("UNLINK", *gone)
        return gone

    def end(self) -> None:
        """systemd starts it again. No answer comes, so this raises StoreError."""
        self._connection.ask("SHUTDOWN", "NOSAVE", "NOW", "FORCE")

    def close(self) -> None:
        self._connection.close()

    def _replication(self) -> tuple[str, dict[str, str]]:
        text = self._connection.ask("INFO", "replication")
        return text, dict(line.partition(":")[::2] for line in text.splitlines())
