"""What a host can be told to do. The call `apply` has a function for each."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from rayfleet._plan.entries import Entry

Answers = Mapping[str, Mapping[str, Any]]
"""What each host has answered in the phases so far."""


@dataclass(frozen=True)
class Action:
    def arguments(self, host: str, answers: Answers) -> dict[str, Any]:
        return asdict(self)


def only_read(actions: Sequence[Action]) -> bool:
    """A head that makes its token also has other things to do."""
    return all(isinstance(action, ShareToken | ShareFile) for action in actions)


@dataclass(frozen=True, kw_only=True)
class Undoable(Action):
    journal: str | None = None
    """With the id of a rollout, the host keeps what this replaces, for `Restore`."""


@dataclass(frozen=True)
class InstallSystemPackages(Action):
    """Ansible's `package` does this one, ahead of the others."""

    names: Sequence[str]


@dataclass(frozen=True)
class MakeAccount(Action):
    uid: int | None


@dataclass(frozen=True)
class SetUid(Action):
    """Stops the node, and hands our files to the new id."""

    uid: int


@dataclass(frozen=True)
class SetMember(Action):
    user: str
    member: bool


@dataclass(frozen=True)
class Delivery:
    """An archive on the controller, which is sent ahead of the action."""

    path: str
    checksums: Mapping[str, str]


@dataclass(frozen=True)
class Offer(Action):
    """The host answers with a URL at which these addresses can fetch the archive."""

    delivery: Delivery
    address: str
    admitted: Sequence[str]


@dataclass(frozen=True)
class Withdraw(Action):
    """Ends that offer."""


@dataclass(frozen=True, kw_only=True)
class Installing(Action):
    delivery: Delivery | None
    seed: str | None = None
    """The host to try before the controller."""

    def arguments(self, host: str, answers: Answers) -> dict[str, Any]:
        arguments = asdict(self)
        if url := answers.get(arguments.pop("seed"), {}).get("offer"):
            arguments["delivery"]["url"] = url
        return arguments


@dataclass(frozen=True)
class Build(Installing):
    name: str
    python: str
    manifest: Mapping[str, Any]
    found: Sequence[str] | None
    keep: Sequence[str]


@dataclass(frozen=True)
class AddPackages(Installing):
    name: str
    wheels: Sequence[str]
    manifest: Mapping[str, Any]


@dataclass(frozen=True)
class ShareToken(Action):
    """The head answers with its token, which it makes if it has none."""


@dataclass(frozen=True)
class PutToken(Undoable):
    head: str
    token: str | None = field(repr=False)
    """None for the one that the head has shared."""

    def arguments(self, host: str, answers: Answers) -> dict[str, Any]:
        return {"token": self.token or answers[self.head]["token"], "journal": self.journal}


@dataclass(frozen=True)
class ShareFile(Action):
    """The head answers with one of its secret files, for the other heads."""

    path: str


@dataclass(frozen=True)
class PutFile(Action):
    head: str
    path: str

    def arguments(self, host: str, answers: Answers) -> dict[str, Any]:
        return {"path": self.path, "content": answers[self.head][self.path]}


@dataclass(frozen=True)
class InstallValkey(Action):
    version: str
    delivery: Delivery


@dataclass(frozen=True)
class JoinStore(Action):
    """Tells Valkey and Sentinel, which it stops, where the primary is. Their data stays."""

    address: str
    primary: str
    ports: Mapping[str, int]
    majority: int


@dataclass(frozen=True)
class HandOver(Action):
    """Unless one of these addresses leads, the first that can takes over, with no write lost."""

    successors: Sequence[str]


@dataclass(frozen=True)
class PutCopy(Action):
    copy: str
    delivery: Delivery


@dataclass(frozen=True)
class RemoveCopies(Action):
    names: Sequence[str]


@dataclass(frozen=True)
class RetireApp(Action):
    """Takes it out of Serve, and what its launcher has left out of the GCS."""

    name: str


@dataclass(frozen=True)
class MakeKey(Action):
    """The host answers with the public half."""

    env: str


@dataclass(frozen=True)
class MakeAuthority(Action):
    env: str
    cluster: str
    replace: bool


@dataclass(frozen=True)
class Sign(Action):
    """The head answers with a certificate for each of these hosts that has made a key."""

    env: str
    days: int
    addresses: Mapping[str, str]

    def arguments(self, host: str, answers: Answers) -> dict[str, Any]:
        subjects = {
            name: {"address": address, "public_key": answers[name]["public_key"]}
            for name, address in self.addresses.items()
            if "public_key" in answers.get(name, {})
        }
        return {"env": self.env, "days": self.days, "subjects": subjects}


@dataclass(frozen=True)
class PutCertificate(Undoable):
    head: str

    def arguments(self, host: str, answers: Answers) -> dict[str, Any]:
        return {
            "public_key": answers[host]["public_key"],
            "certificate": answers[self.head]["certificates"][host],
            "authority": answers[self.head]["authority"],
            "journal": self.journal,
        }


@dataclass(frozen=True)
class Mark(Action):
    marker: str
    text: str
    uid: int | None
    """That which the service is to have, and may not have yet."""
    groups: Sequence[str]


@dataclass(frozen=True)
class Prove(Mark):
    """The service must read that text there, and be able to write beside it."""


@dataclass(frozen=True)
class Write(Undoable):
    entries: Sequence[Entry]


@dataclass(frozen=True)
class Restore(Action):
    journal: str


@dataclass(frozen=True)
class Enable(Action):
    units: Sequence[str]
    then: str | None = None
    """A verb of systemctl."""
    wait: bool = True


@dataclass(frozen=True)
class Stop(Action):
    units: Sequence[str]
    wait: bool = True


@dataclass(frozen=True)
class Disable(Action):
    """And stop."""

    units: Sequence[str]


@dataclass(frozen=True)
class Start(Action):
    """Drain the node if it runs, and start it."""

    env: str | None
    """The environment to check, and mend, should the start fail."""


@dataclass(frozen=True)
class Reboot(Action):
    seconds: int
    """How long the controller waits for the host to return."""

    def arguments(self, host: str, answers: Answers) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Uninstall(Action):
    pass
