"""The files that the heads keep for the whole cluster."""

from collections.abc import Container

from rayfleet._declare.spec import Fleet
from rayfleet._host.wire import layout
from rayfleet._observe.host import Host, Hosts
from rayfleet._packages.lock import Lock
from rayfleet._packages.supply import Supply


def keepers(fleet: Fleet, hosts: Hosts, deploying: Container[str] = ()) -> list[Host]:
    """The heads that are to get these files: all that answered and are, or are to be, in service.

    Those outside the run count too, or what it changed would be lost with the leader.
    """
    heads = (hosts[name] for name in fleet.heads if name in hosts)
    return [
        head
        for head in heads
        if head.name == fleet.head or head.name in deploying or head.has_ours(layout.STORE_PEM)
    ]


def newest(path: str, fleet: Fleet, hosts: Hosts) -> Host:
    """The head with the latest copy of a file, since one may have been off as it was written."""
    holders = (host for name in fleet.heads if (host := hosts.get(name)) and path in host.files)
    return max(holders, key=lambda host: host.files[path].modified, default=hosts[fleet.head])


def open_supply(fleet: Fleet, hosts: Hosts) -> Supply:
    """The source of packages, under the lock that the heads keep."""
    head = newest(layout.LOCK, fleet, hosts)
    text = head.text(layout.LOCK)
    lock = None if text is None else Lock.from_json(text, layout.LOCK, head.name)
    return Supply(fleet.settings, lock)
