"""Heads on loopback addresses: real Valkey, Sentinel and daemons, each on a root of its own."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rayfleet._host.failover import beacon, sentinel
from rayfleet._host.failover.valkey import Connection, StoreError
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.heads import Founding, Heads
from rayfleet._packages import valkey
from tests.unit.loopback.ports import free_port

PARTS = {
    "store": ("launcher", "store"),
    "sentinel": ("launcher", "sentinel"),
    "watch": ("store_watch",),
    "head": ("head",),
}
_DAEMON = Path(__file__).with_name("daemon.py")


def until(find, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(StoreError):
            if found := find():
                return found
        time.sleep(0.1)
    raise AssertionError(f"not within {seconds} s")


class Head:
    def __init__(self, name, address, root, programs, certificate):
        self.name, self.address, self.root = name, address, root
        self.processes = {}
        for folder in (layout.ETC, layout.VALKEYS, layout.STORE, Path(layout.WATCH_NOTE).parent):
            self.at(folder).mkdir(parents=True)
        self.at(layout.valkey(valkey.VERSION)).symlink_to(programs)
        self.at(layout.STORE_PEM).write_text(certificate)

    def __repr__(self):
        return self.name

    def at(self, path):
        return self.root / str(path).lstrip("/")

    def run(self, part, *argv):
        with (self.root / f"{part}.log").open("ab") as log:
            self.processes[part] = subprocess.Popen(argv, stdout=log, stderr=log)

    def start(self, *parts):
        for part in parts or PARTS:
            if part not in self.processes:
                self.run(part, sys.executable, _DAEMON, self.root, *PARTS[part], self.address)

    def restart_what_has_ended(self):
        """As systemd does."""
        for part, process in list(self.processes.items()):
            if process.poll() is not None:
                self.kill(part)
                self.start(part)

    def kill(self, *parts):
        """With no parts, a power cut."""
        ended = [self.processes.pop(part) for part in parts or list(self.processes)]
        for process in ended:
            process.kill()
        for process in ended:
            process.wait()

    def pause(self, part, seconds):
        self.processes[part].send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.processes[part].send_signal(signal.SIGCONT)

    def wipe(self):
        shutil.rmtree(self.at(layout.STORE))

    @property
    def log(self):
        """The append-only file that is written to."""
        return max(self.at(layout.STORE_DATA).glob("*.incr.aof"), key=lambda p: p.stat().st_mtime)

    def ask(self, *words, of=layout.STORE_SOCKET):
        connection = Connection(os.path.relpath(self.at(of), disk.ROOT))
        try:
            return connection.ask(*words)
        finally:
            connection.close()


class Trio:
    """The heads a, b and c. `written` has the key of each write that was acknowledged."""

    def __init__(self, folder, programs, certificate):
        self._new = lambda name, n: Head(name, f"{net}.{n}", folder / name, programs, certificate)
        net = f"127.{random.randint(1, 250)}.{random.randint(1, 250)}"
        self.heads = [self._new(name, number) for number, name in enumerate("abc", 1)]
        self.written = set()
        addresses = {head.name: head.address for head in self.heads}
        ports = {name: free_port() for name in ("store", "sentinel", "beacon")}
        self.listed = Heads(addresses, 2, ports, None, valkey.VERSION)
        self._tell(self.heads)

    def __iter__(self):
        return iter(self.heads)

    def _tell(self, heads):
        for head in heads:
            head.at(layout.HEADS).write_text(self.listed.to_json())

    def replace(self, old):
        """Lists the new head d in its place, which it does not hear of."""
        self.heads.append(new := self._new("d", 4))
        others = [head for head in self.heads if head is not old]
        addresses = {head.name: head.address for head in others}
        self.listed = replace(self.listed, addresses=addresses, former=[old.address])
        self._tell(others)
        return new

    def found(self, heads, holders=(), epoch=1):
        """What the action FoundStore writes."""
        vote, listed = sentinel.Vote(heads[0].address, epoch), self.listed
        first = sentinel.settings(vote, listed.ports["store"], 2, listed.addresses.values())
        founding = Founding([head.address for head in holders], epoch)
        for head in heads:
            head.at(layout.STORE).mkdir(exist_ok=True)
            head.at(layout.SENTINEL_STATE).write_text(first)
            head.at(layout.FOUNDING).write_text(founding.to_json())

    def start(self, *heads):
        for head in heads or self.heads:
            head.start()

    def cut(self, *heads):
        for head in heads or self.heads:
            head.kill()

    def said(self, head):
        return beacon.hear(head.address, self.listed.ports["beacon"])

    def leading(self):
        return [h for h in self.heads if (said := self.said(h)) and said.state == "leader"]

    def leader(self, *, but=None):
        (head,) = until(lambda: [head for head in self.leading() if head is not but])
        return head

    def settle(self, *heads):
        """Waits until these are ready and their Sentinels know each other. Returns the leader."""
        heads = heads or self.heads

        def is_ready(head):
            known = head.ask("SENTINEL", "SENTINELS", layout.STORE_NAME, of=layout.SENTINEL_SOCKET)
            return len(known) >= len(heads) - 1 and (said := self.said(head)) and said.is_ready

        until(lambda: all(map(is_ready, heads)))
        return self.leader()

    def write(self):
        """A write that has reached a second head, and is older than the last moment."""
        key, leader = f"key {len(self.written)}", self.leader()
        until(lambda: leader.ask("SET", key, "x"))
        self.written.add(key)
        time.sleep(0.7)

    def lost(self, head):
        return self.written - set(head.ask("KEYS", "key *"))
