"""Folders that all nodes share. Only the service's user goes in, since NFS may squash root."""

from __future__ import annotations

import os
import pwd
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rayfleet._host import accounts
from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, programs
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.wire.messages import Action, Call

_SECONDS = 10  # a lost server leaves every access hanging
_TRIES = 5


@frozen
class Marker:
    """A file in a shared folder, and who the service is to be, which it may not be yet."""

    path: str
    uid: int | None = None
    groups: Sequence[str] = ()

    @property
    def folder(self) -> Path:
        return Path(self.path).parent

    def read(self) -> str | None:
        """Its text. None unless the service can read it, and write beside it."""
        with suppress(HostError, KeyError):
            self.run("test", "-w", self.folder)
            self.run("ls", self.folder)  # which makes NFS look again
            return self.run("head", "-c", 100, self.path)
        return None

    def run(self, *argv: object, **options: Any) -> str:
        """Runs a program as the service."""
        user = pwd.getpwnam("ray")
        extra = [*os.getgrouplist("ray", user.pw_gid), *self.groups]
        options |= {"user": self.uid or user.pw_uid, "group": "ray", "extra_groups": extra}
        return programs.run(*argv, cwd="/", timeout=_SECONDS, umask=0o022, **options)

    def unwritable(self, error: HostError) -> HostError:
        uid = self.uid or pwd.getpwnam("ray").pw_uid
        cause = f"the user ray (uid {uid}) cannot write to {self.folder}"
        said = str(error).rpartition(": ")[2]
        return HostError(f"{cause} ({said}); let it, or set ray_uid or ray_service_groups")


@frozen
class Shares:
    markers: Mapping[str, str | None]
    """The text of each shared folder's marker, by folder."""
    faults: Mapping[str, str]
    """Why a folder cannot be reached."""


@frozen
class FindShares(Call[Shares]):
    markers: Mapping[str, Marker]

    def run(self) -> Shares:
        faults = {folder: fault for folder in self.markers if (fault := fault_of(folder))}
        markers = self.markers.items()
        return Shares({at: None if at in faults else one.read() for at, one in markers}, faults)


def fault_of(folder: str) -> str | None:
    """Why a folder cannot be reached, if it cannot. A lost server holds this up only briefly."""
    try:
        programs.run("stat", f"{disk.at(folder)}/.", timeout=_SECONDS)
    except HostError as error:
        return None if "Permission denied" in str(error) else str(error)
    return None


@frozen
class Mark(Action):
    """Leaves a text in a shared folder, for all nodes to read."""

    marker: Marker
    text: str

    def run(self, ledger: Ledger) -> None:
        marker, partial = self.marker, f"{self.marker.path}.{self.text}"
        ledger.markers.add(marker.path)
        ledger.save()
        try:
            marker.run("tee", partial, input=self.text)
            marker.run("mv", "-f", partial, marker.path)
        except HostError as error:
            raise marker.unwritable(error) from None


@frozen
class Prove(Action):
    """Fails unless the service reads that text there, and can write beside it."""

    marker: Marker
    text: str

    def run(self, ledger: Ledger) -> None:
        marker = self.marker
        try:
            marker.run("rm", marker.run("mktemp", f"{marker.path}.XXXXXX").strip())
        except HostError as error:
            raise marker.unwritable(error) from None
        for _ in range(_TRIES):
            if marker.read() == self.text:
                return
            time.sleep(1)
        cause = f"{marker.folder} is not the folder that the head sees there"
        raise HostError(f"{cause}; mount the same one")


def unmark(ledger: Ledger) -> None:
    if not accounts.find(pwd.getpwnam, "ray"):
        return
    for path in ledger.markers:
        with suppress(HostError):  # the folder may be gone
            Marker(path).run("rm", "-f", path)
