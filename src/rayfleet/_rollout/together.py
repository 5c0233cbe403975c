"""What no host can change alone, since old and new cannot be in one cluster."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from rayfleet._change.context import Context
from rayfleet._change.phases import ASKED_FOR, Change, Disruption, Stage
from rayfleet._features import FEATURES
from rayfleet._findings import Code, Finding, some_of
from rayfleet._host.frozen import frozen
from rayfleet._host.system.writing import Write
from rayfleet._host.wire import layout
from rayfleet._host.wire.entry import Entry
from rayfleet._host.wire.records import Underway
from rayfleet._observe.placement import env_prefix

_FORGETS = "it keeps the cluster's state in memory, so all nodes start afresh"


@frozen
class Together:
    context: Context
    differences: Sequence[str]
    new_version: bool
    underway: Underway
    """What the head is to have noted while this run goes on."""

    @classmethod
    def of(cls, context: Context) -> Self:
        head, to_be = context.head, context.head_to_be
        versions = list(_versions(context))
        differences = [*versions, *_of_the_head(context)]
        differences += (why for feature in FEATURES for why in feature.differences(context))
        retired = [checksum for feature in FEATURES for checksum in feature.retires(context)]
        underway = replace(head.underway or Underway(), replaces=retired)
        if versions and head.record and not underway.journal and not context.request.as_role:
            is_same_head = head.record.role == to_be.role
            journal = secrets.token_hex(8) if is_same_head else None
            underway = replace(underway, journal=journal, previous=head.record.version)
        return cls(context, differences, bool(versions), underway)

    @property
    def journal(self) -> str | None:
        """The id under which hosts keep what they replace, if this run can go back."""
        return None if self.context.request.as_role else self.underway.journal

    @property
    def new_head(self) -> bool:
        record = self.context.head.record
        return record is not None and record.role != "head"

    def check(self) -> Iterator[Finding]:
        context, fleet, request = self.context, self.context.fleet, self.context.request
        what = ", ".join(self.differences) or (context.head.underway and "an interrupted change")
        needed = {*request.left_out, *fleet.heads}
        if self.journal or (self.new_version and not request.as_role):
            # A host that is on hold, or optional and off, is brought up to date when it returns.
            needed.update(
                n for n, node in fleet.nodes.items() if not node.hold and not node.optional
            )
        if what and (absent := sorted(needed - context.hosts.keys() | needed - set(request.scope))):
            yield Finding(
                Code.WHOLE_CLUSTER_NEEDED,
                absent[0],
                f"{what}: this takes all hosts, and the run does not reach {some_of(absent)}",
                "Run without --limit. Repair a host that is out of reach, or give it a ray_hold.",
            )
        yield from self._left_behind()

    def _left_behind(self) -> Iterator[Finding]:
        context, old = self.context, self.context.head.record
        if old and self.new_head and context.fleet.head in context.placements:
            records = (host.record for host in context.hosts.values())
            in_run = any(record and record.role == "head" for record in records)
            fate = (
                "keeps"
                if in_run
                else "is not in this run: it runs on as a cluster of its own, with"
            )
            yield Finding(
                Code.ROLE_DRIFT,
                context.fleet.head,
                f"was a worker, and starts a new cluster. The old head at {old.head_ip} {fate} "
                "the token, the package lock and any certificate authority",
                "Run uninstall on the old head with its old inventory, and rotate_secrets here.",
                "warning",
            )

    def changes(self, others: Sequence[Change], *, forgets: bool) -> Iterator[Change]:
        """What follows from the other changes. A head that forgets takes all nodes along."""
        context, head = self.context, self.context.head
        if head.name not in context.placements:
            return
        restarting = {c.host for c in others if c.disruption >= Disruption.NODE}
        reasons = list(self.differences)
        if not reasons and self.journal and restarting:
            reasons = ["an interrupted change of version is to be finished"]
        if not reasons and head.name in restarting and head.has_our_service and forgets:
            reasons = [ASKED_FOR if context.request.verb == "restart" else _FORGETS]
        yield from (Change(head.name, why, disruption=Disruption.CLUSTER) for why in reasons)
        if reasons:
            for name in context.placements.keys() - restarting - {head.name}:
                yield Change(name, "the head starts afresh", disruption=Disruption.NODE)
        if self.underway.journal or self.underway.replaces:
            for name in (keeper.name for keeper in context.keepers):
                yield Change(name, "note what is under way", [note(self.underway)], Stage.ISSUE)
                yield Change(name, "note that it is done", [note(Underway())], Stage.FINISH)


def note(underway: Underway) -> Write:
    if not (underway.journal or underway.replaces):
        return Write([Entry(layout.UNDERWAY, "absent")])
    return Write([Entry(layout.UNDERWAY, content=underway.to_json(), mode=0o600)])


def _versions(context: Context) -> Iterator[str]:
    head, new = context.head, context.head_to_be
    if not (old := head.record):
        return
    version = context.fleet.settings.version
    if old.version != version:
        yield f"Ray {old.version} -> {version}"
    if old.python != new.python:
        yield f"Python {old.python} -> {new.python}"
    prefix = env_prefix(old.version, old.python)
    if not (head.running_env or prefix).startswith(prefix):
        yield "the head runs another version than its files say"


def _of_the_head(context: Context) -> Iterator[str]:
    head, new = context.head, context.head_to_be
    if not (old := head.record):
        if head.has_our_service:
            yield f"{layout.RECORD} is damaged, and no other file says what the head runs"
        return
    if old.role != new.role:
        yield "a worker becomes the head"
    if old.failover != new.failover:
        yield "one head becomes several" if new.failover else "several heads become one"
    elif old.head_address != new.head_address:
        yield f"the head's address: {old.head_address} -> {new.head_address}"
