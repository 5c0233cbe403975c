"""When a run must start the store anew, since too few heads have a whole copy to elect one."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Self

from rayfleet._change.context import Context
from rayfleet._change.phases import Change, Phase
from rayfleet._findings import Code, Finding, some_of
from rayfleet._host.failover.actions import FoundStore
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.heads import Copy, Founding, Heads, HeadsSeen

ACCEPTING = "ansible-playbook rayfleet.cluster.site -i INVENTORY -e ray_accept_loss=true"
# A store that has files but does not run. Once it does, the heads compare their copies themselves.
_UNREAD = Copy(is_empty=False)


@frozen
class Foundation:
    context: Context
    heads: Heads
    copies: Mapping[str, Copy]
    """Of the heads that answered."""
    is_first: bool
    """Whether no host knows of an earlier store, so that nothing can be lost."""

    @classmethod
    def needed(cls, context: Context, heads: Heads) -> Self | None:
        fleet, hosts = context.fleet, context.hosts
        seen = {name: hosts[name].facts(HeadsSeen) for name in fleet.heads if name in hosts}
        copies = {name: its.own_copy or _UNREAD for name, its in seen.items()}
        said = (beacon for its in seen.values() for beacon in its.beacons.values())
        has_primary = any(beacon.state != "waiting" for beacon in said)
        whole = sum(copy.is_whole for copy in copies.values())
        if has_primary or whole >= fleet.majority or len(copies) < fleet.majority:
            return None
        is_first = not any(host.facts(HeadsSeen).listed for host in hosts.values())
        return cls(context, heads, copies, is_first)

    def guarded(self, phase: Phase) -> Phase:
        """Has the guards weigh founding as a loss of all work, since the copy may be old."""
        founds = any(isinstance(a, FoundStore) for work in phase.work.values() for a in work)
        if not founds or self.is_first or self.context.fleet.settings.accept_loss:
            return phase
        return replace(phase, outage=replace(phase.outage, everything=True, forgets=True))

    def check(self) -> Iterator[Finding]:
        if self.is_first:
            return
        context, fleet = self.context, self.context.fleet
        unheard = [name for name in fleet.heads if name not in self.copies]
        if left_out := [name for name in self.copies if name not in context.placements]:
            message = f"the store must be founded anew, and this leaves out {some_of(left_out)}"
            yield Finding(Code.WHOLE_CLUSTER_NEEDED, None, message, "Run without --limit.")
        elif unheard and not fleet.settings.accept_loss:
            message = "does not answer, and may have the only newest copy of the cluster's state"
            hint = f"Bring it back. Or go on {self._source}, and lose what is newer: `{ACCEPTING}`."
            yield from (Finding(Code.HEAD_NOT_READY, name, message, hint) for name in unheard)
        else:
            message = f"too few heads have a whole copy of the state, so it goes on {self._source}"
            hint = "Jobs and actors that this copy does not know of are gone. Start them again."
            yield Finding(Code.HEAD_NOT_READY, None, message, hint, "warning")

    def change(self, name: str) -> Change:
        addresses = self.heads.addresses
        first = addresses[self._newest] if self._newest else self.context.head_to_be.address
        founding = Founding([addresses[holder] for holder in self._holders], self._epoch)
        reason = "found the store" if self.is_first else f"found the store anew, {self._source}"
        return Change(name, reason, [FoundStore(self.heads, first, founding)])

    @cached_property
    def _epoch(self) -> int:
        """The time is greater than any term or epoch that a head which was given up can have."""
        return 1 if self.is_first else int(time.time())

    @property
    def _holders(self) -> list[str]:
        listed = (name for name in self.copies if name in self.heads.addresses)
        return [name for name in listed if not self.copies[name].is_empty]

    @property
    def _newest(self) -> str | None:
        return max(self._holders, key=lambda name: self.copies[name].age, default=None)

    @property
    def _source(self) -> str:
        return f"from the copy of {self._newest}" if self._newest else "with no state"
