"""The actions that make the cluster's secrets where they belong, and put them in place."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import asdict, field, replace
from pathlib import Path

from rayfleet._host.credentials.certificates import Issue, NewAuthority, NewKey, Subject
from rayfleet._host.credentials.observing import certificate_in
from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, programs
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.writing import Write
from rayfleet._host.wire import layout, records
from rayfleet._host.wire.entry import Entry, secret
from rayfleet._host.wire.messages import Action, Answer, Answers


@frozen
class SharedFile(Answer):
    path: str
    content: str = field(repr=False)


@frozen
class ShareFile(Action):
    """The head answers with one of its secret files, for other hosts."""

    only_reads = answers_with_a_secret = True

    path: str

    def run(self, ledger: Ledger) -> SharedFile:
        return SharedFile(self.path, disk.at(self.path).read_bytes().decode())


@frozen
class ShareToken(Action):
    """The head answers with its token, which it makes if it has none."""

    only_reads = answers_with_a_secret = True  # a head that makes one has other changes too

    def run(self, ledger: Ledger) -> SharedFile:
        if not disk.exists(layout.TOKEN):
            Write([secret(layout.TOKEN, secrets.token_hex(32))]).run(ledger)
        return ShareFile(layout.TOKEN).run(ledger)


@frozen
class PutFile(Action):
    """Writes a secret file. The plan has refused one of someone else's that lies in its place."""

    path: str
    head: str
    content: str | None = field(default=None, repr=False)
    """None for what that head has shared."""

    def completed(self, host: str, answers: Answers) -> PutFile:
        shared = {file.path: file.content for file in answers.of(self.head, SharedFile)}
        return replace(self, content=self.content or shared[self.path])

    def run(self, ledger: Ledger) -> None:
        Write([self.entry]).run(ledger)

    @property
    def entry(self) -> Entry:
        entry = secret(self.path, self.content or "", take_over=True)
        return replace(entry, mode=0o600, group="root") if self.path == layout.AUTHORITY else entry


@frozen
class PutToken(PutFile):
    """The same for the token, which a failed change of version puts back."""

    journal: str | None = None

    def undoable(self, journal: str) -> PutToken:
        return replace(self, journal=journal)

    def run(self, ledger: Ledger) -> None:
        Write([self.entry], self.journal).run(ledger)


@frozen
class PublicKey(Answer):
    text: str


@frozen
class MakeKey(Action):
    """Makes the node's next key, unless one waits already, and answers with the public half."""

    env: str

    def run(self, ledger: Ledger) -> PublicKey:
        if "public" not in disk.read_map(layout.NEXT_KEY):
            ledger.claim(layout.NEXT_KEY)
            key = programs.run_under(f"{self.env}/bin/python", NewKey())
            disk.write(layout.NEXT_KEY, records.to_json(**asdict(key)), 0o600)
        return PublicKey(disk.read_map(layout.NEXT_KEY)["public"])


@frozen
class MakeAuthority(Action):
    env: str
    cluster: str
    replaces_one: bool

    def run(self, ledger: Ledger) -> None:
        if certificate_in(layout.AUTHORITY) and not self.replaces_one:
            return
        authority = programs.run_under(f"{self.env}/bin/python", NewAuthority(self.cluster))
        folder = Path(layout.AUTHORITY).parent
        ledger.claim(layout.AUTHORITY, take_over=self.replaces_one)
        if str(folder) in ledger.folders:
            disk.at(folder).chmod(0o700)
        disk.write(layout.AUTHORITY, authority, 0o600)


@frozen
class Signed(Answer):
    certificates: Mapping[str, str]
    authority: str


@frozen
class Sign(Action):
    """The head answers with a certificate for each of these hosts that has made a key."""

    env: str
    days: int
    addresses: Mapping[str, str]
    subjects: Mapping[str, Subject] = field(default_factory=dict)

    def completed(self, host: str, answers: Answers) -> Sign:
        subjects = {
            name: Subject(address, key.text)
            for name, address in self.addresses.items()
            for key in answers.of(name, PublicKey)
        }
        return replace(self, subjects=subjects)

    def run(self, ledger: Ledger) -> Signed:
        issue = Issue(disk.read_text(layout.AUTHORITY) or "", self.subjects, self.days)
        issued = programs.run_under(f"{self.env}/bin/python", issue)
        # Verifying reads expiry dates here, with no further trip. A backup may have brought some.
        copies = {name: f"{layout.ISSUED}/{name}.pem" for name in issued}
        ledger.claim(*copies.values(), take_over=True)
        for name, certificate in issued.items():
            disk.write(copies[name], certificate, 0o644)
        return Signed(issued, certificate_in(layout.AUTHORITY) or "")


@frozen
class PutCertificate(Action):
    """Puts the node's next key in use, with the certificate that the head has signed for it."""

    head: str
    public_key: str = ""
    certificate: str = ""
    authority: str = ""
    journal: str | None = None

    def undoable(self, journal: str) -> PutCertificate:
        return replace(self, journal=journal)

    def completed(self, host: str, answers: Answers) -> PutCertificate:
        key, signed = answers.of(host, PublicKey)[-1], answers.of(self.head, Signed)[-1]
        certificate = signed.certificates[host]
        return PutCertificate(self.head, key.text, certificate, signed.authority, self.journal)

    def run(self, ledger: Ledger) -> None:
        key = disk.read_map(layout.NEXT_KEY)
        if key.get("public") == self.public_key:  # else another run was faster
            own = secret(layout.NODE_PEM, key["private"] + self.certificate)
            Write([own, secret(layout.CA_PEM, self.authority)], self.journal).run(ledger)
            ledger.remove([layout.NEXT_KEY])
