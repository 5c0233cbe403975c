"""Shares a rollout's phases out among three plays, each of which has only the hosts that it needs.

Ansible gives every task to all the hosts of its play, and a skip costs half as much as a trip. In
one play, a rollout in batches would so grow with the square of the hosts.
"""

from collections.abc import Sequence

from rayfleet._ansible.store import Slot
from rayfleet._host.frozen import frozen

_NO_HOST = "!all"

Hosts = Sequence[str]


@frozen
class Play:
    """The plain values that the play of `_change.yml` sees as `__ray_play`.

    Ansible renders them again for each batch, so they must not be long lists.
    """

    hosts: str = _NO_HOST
    """Their names, with commas."""
    serial: Sequence[int] = ()
    """The sizes of its batches; the last one repeats. With none, all its hosts are one batch."""
    rounds: int = 0
    """How many phases each batch goes through."""

    @classmethod
    def together(cls, phases: Sequence[Hosts]) -> "Play":
        hosts = dict.fromkeys(host for hosts in phases for host in hosts)
        return cls(",".join(hosts) or _NO_HOST, rounds=len(phases))

    @classmethod
    def in_turn(cls, phases: Sequence[Hosts]) -> "Play":
        sizes = list(map(len, phases))
        if sizes[-1] < sizes[-2]:  # the hosts that are left
            sizes.pop()
        while len(sizes) > 1 and sizes[-1] == sizes[-2]:
            sizes.pop()
        return cls(",".join(host for hosts in phases for host in hosts), sizes, rounds=1)


PLAYS = Slot[Play]("plays")
"""By the names that `share_out` gives."""


def share_out(phases: Sequence[Hosts]) -> dict[str, Play]:
    """Takes the hosts of each phase. A host can be in only one batch of a play."""
    start, end = _longest_run_with_no_host_twice(phases)
    if end - start < 2:
        return {"first": Play.together(phases)}
    return {
        "first": Play.together(phases[:start]),
        "in turn": Play.in_turn(phases[start:end]),
        "last": Play.together(phases[end:]),
    }


def _longest_run_with_no_host_twice(phases: Sequence[Hosts]) -> tuple[int, int]:
    runs, start = [(0, 0)], 0
    free_from: dict[str, int] = {}
    for end, hosts in enumerate(phases, start=1):
        start = max(start, *(free_from.get(host, 0) for host in hosts))
        free_from |= dict.fromkeys(hosts, end)
        runs.append((start, end))
    return max(runs, key=lambda run: run[1] - run[0])
