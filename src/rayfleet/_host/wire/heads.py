"""What several heads are told, and what they say of themselves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field

from rayfleet._host.frozen import frozen
from rayfleet._host.wire.records import Stored


@frozen
class Heads(Stored):
    """heads.json: where every host looks for the leader, and what the heads must agree on."""

    addresses: Mapping[str, str]
    """By name. A head that has never been reached has none."""
    majority: int
    ports: Mapping[str, int]
    dashboard_host: str | None
    valkey: str
    """Its version. An older one cannot read a newer one's data, so a cluster keeps its first."""
    former: Sequence[str] = ()
    """The addresses of hosts that were heads, which are turned away if they come back as such."""


@frozen
class Founding(Stored):
    """founding.json: a run's word that the store may start from the newest of these copies."""

    holders: Sequence[str]
    """The addresses of the heads that have any state. No other head is waited for."""
    epoch: int
    """The least term to begin with, so that a copy that was given up never counts as newer."""


@frozen
class Copy:
    """One head's copy of the cluster's state, by the stamp that the primary keeps in it."""

    term: int = 0
    """Rises with each new primary."""
    count: int = 0
    """Rises several times a second within a term."""
    is_empty: bool = True
    is_damaged: bool = False
    """Whether more was cut from its files than a power cut takes."""

    @property
    def age(self) -> tuple[bool, int, int]:
        """Greater for a newer copy."""
        return not self.is_empty, self.term, self.count

    @property
    def is_whole(self) -> bool:
        return not (self.is_empty or self.is_damaged)


@frozen
class Beacon:
    """How one head stands, in its own words."""

    state: str
    """`waiting`, `standby`, `starting`, `open` or `leader`."""
    why: str = ""
    """What keeps it from being ready, if anything does."""
    can_lead: bool = True
    """Whether it would start the head if its store were the primary."""
    behind: str = ""
    """What it has missed, for which it leads only if no other can."""
    shut_out_by: str | None = None
    """The leader's address, if this standby cannot connect to the GCS there."""
    release: str | None = None
    """Names the unit and the code that it runs. None if it does not say."""

    @property
    def is_ready(self) -> bool:
        return self.state in ("leader", "standby") and not self.why


@frozen
class HeadsSeen:
    """The heads, as one of them sees them. With a single head this is empty."""

    listed: Heads | None = None
    beacons: Mapping[str, Beacon] = field(default_factory=dict)
    """Of those that it hears."""
    own_copy: Copy | None = field(default_factory=Copy)
    """What this host's store holds. None if it has files, but does not answer."""
    unsealed: Sequence[str] = ()
    """The folders of those of its Valkeys that read a path which others could make."""
    copies: Mapping[str, Copy] = field(default_factory=dict)
    """Of the stores that answer. They are asked only while no head leads."""

    @property
    def leader(self) -> str | None:
        return next((name for name, said in self.beacons.items() if said.state == "leader"), None)
