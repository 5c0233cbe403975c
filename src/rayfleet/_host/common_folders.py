"""Folders in which both a login's driver and the service's tasks write.

A driver makes folders as its login, with its umask, and then has tasks write in them. So Ray's temp
dir and the shared and writable paths have a default access list, by which the group ray may write
in whatever is made there.
"""

from __future__ import annotations

import grp
import os
import pwd
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rayfleet._host import accounts, shares
from rayfleet._host.frozen import frozen
from rayfleet._host.system import acl, disk
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.wire import layout, records
from rayfleet._host.wire.messages import Action, Call, Remark

_DEPTH = 3  # of the folders that are mended in a user's, which may hold millions
_TUNES_MARKER = ".validate_storage_marker"
_NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


@frozen
class CommonFolders:
    lacking: Sequence[str] = ()
    """The user's folders that do not have the rule yet."""
    temp_dir_lacks_it: bool = False
    tried: Sequence[str] = ()
    """The user's folders that this host has given the rule, or could not."""


@frozen
class FindCommonFolders(Call[CommonFolders]):
    folders: Sequence[str]
    groups: Sequence[str] = ()
    """Further groups of the service."""

    def run(self) -> CommonFolders:
        if not accounts.find(pwd.getpwnam, "ray") or not accounts.find(grp.getgrnam, "ray"):
            return CommonFolders(self.folders)
        tried = _tried()
        folders = [folder for folder in self.folders if tried.get(folder, True)]
        return CommonFolders(
            lacking=[folder for folder in folders if self._lacks_the_rule(folder)],
            temp_dir_lacks_it=tried.get(layout.TEMP, True) and _session_lacks_the_rule(),
            tried=[folder for folder in tried if folder != layout.TEMP],
        )

    def _lacks_the_rule(self, folder: str) -> bool:
        if shares.fault_of(folder):  # it is yet to be made, or its server is gone
            return True
        with _as_service(self.groups):
            return _may_write(disk.at(folder)) and not _has_the_rule(disk.at(folder))


@frozen
class ShareFolder(Action):
    """Gives the rule to a user's folder in which the service may write, and to those in it."""

    folder: str
    groups: Sequence[str] = ()

    def run(self, ledger: Ledger) -> Remark | None:
        top, gid = disk.at(self.folder), _gid()
        with _as_service(self.groups):
            if not _may_write(top):
                return None
        _note(ledger, self.folder, took_it=True)
        try:
            with _as_service(self.groups), _opened(top.resolve()) as descriptor:
                if acl.passes_on(descriptor, gid):
                    return None
                _mend_inside(descriptor, _DEPTH, is_output=False)
                with _as_owner(descriptor):  # last, so that a killed run is taken up again
                    acl.pass_on(descriptor, gid)
        except OSError as error:
            _note(ledger, self.folder, took_it=False)
            return Remark(
                f"{self.folder} takes no access list from this host ({error.strerror}), so tasks "
                "cannot write in folders that a login makes there. On its file server, run "
                f"`setfacl -m d:g:{gid}:rwx,d:g::-,d:o::- FOLDER`."
            )
        return None


@frozen
class UnshareFolder(Action):
    """Takes the rule away from a user's folder again."""

    folder: str
    groups: Sequence[str] = ()

    def run(self, ledger: Ledger) -> None:
        if not shares.fault_of(self.folder):
            with (
                suppress(OSError),
                _as_service(self.groups),
                _opened(disk.at(self.folder).resolve()) as descriptor,
            ):
                _take_back(descriptor, _DEPTH)
        _save(ledger, {path: took for path, took in _tried().items() if path != self.folder})


@frozen
class ShareSessions(Action):
    """Gives the rule to a temp dir in use, and lets the group into what logins made."""

    def run(self, ledger: Ledger) -> Remark | None:
        top, service = disk.at(layout.TEMP).resolve(), pwd.getpwnam("ray").pw_uid
        try:
            with _opened(top) as descriptor:
                # Jobs could have made the temp dir a link to anything.
                if os.fstat(descriptor).st_uid == service:
                    for name in os.listdir(descriptor):  # noqa: PTH208
                        if name.startswith("session_2"):
                            _mend_session(descriptor, name, service)
                    acl.pass_on(descriptor, _gid())
        except FileNotFoundError:
            return None
        except OSError as error:
            _note(ledger, layout.TEMP, took_it=False)
            return Remark(
                f"{top} takes no access list ({error.strerror}), so Ray Data and Tune fail once a "
                "login has run them on this host. Set ray_temp_dir to a folder on another disk."
            )
        return None


def share_temp_dir() -> None:
    """Gives the rule to the temp dir, as the service, before Ray makes a session there."""
    with suppress(OSError):  # the next run of site tells of it
        acl.pass_on(disk.at(layout.TEMP), os.getegid())


def closed_to_the_service() -> list[str]:
    """The folders of Ray's libraries in the present session in which this process cannot write."""
    session = f"{layout.TEMP}/session_latest"
    folders = (f"{session}/logs/ray-data", f"{session}/artifacts")
    return [folder for folder in folders if disk.exists(folder) and not _may_write(disk.at(folder))]


def unshare_all(ledger: Ledger) -> None:
    """Takes the rule from all of the user's folders, since the group's id is about to be free."""
    if accounts.find(pwd.getpwnam, "ray") and accounts.find(grp.getgrnam, "ray"):
        for folder in _tried().keys() - {layout.TEMP}:
            UnshareFolder(folder).run(ledger)


def _session_lacks_the_rule() -> bool:
    temp = disk.at(layout.TEMP)
    folders = (temp, temp / "session_latest")
    return any(folder.is_dir() and not _has_the_rule(folder) for folder in folders)


def _mend_session(temp_dir: int, session: str, service: int) -> None:
    gid = _gid()
    for _, _, files, folder in os.fwalk(session, dir_fd=temp_dir, topdown=False):
        with suppress(FileNotFoundError):  # Ray goes on working meanwhile
            acl.pass_on(folder, gid)
            if os.fstat(folder).st_uid != service:
                acl.admit(folder, gid)
                for name in files:
                    _mend_log(folder, name, gid)


def _mend_log(folder: int, name: str, gid: int) -> None:
    """Lets the group write to a log, since all of Ray Data's drivers add to one."""
    if name.endswith(".log"):
        with suppress(OSError), _opened(name, folder) as log:
            info = os.fstat(log)
            if stat.S_ISREG(info.st_mode) and info.st_nlink == 1:
                acl.admit(log, gid)


def _mend_inside(parent: int, depth: int, *, is_output: bool) -> None:
    """Gives the rule to the folders below that are Ray's users', or the service's to write in.

    What is in them stays as it is. The group is let only into those that a driver has made for
    tasks: empty ones, and Tune's experiments.
    """
    for folder in _folders_in(parent, depth):
        with suppress(OSError):
            if not _is_a_members(folder) and not _may_write(Path(f"/proc/self/fd/{folder}")):
                continue
            names = os.listdir(folder)  # noqa: PTH208
            is_for_tasks = is_output or _TUNES_MARKER in names
            _mend_inside(folder, depth - 1, is_output=is_for_tasks)
            with _as_owner(folder):
                acl.pass_on(folder, _gid())
                if is_for_tasks or not names:
                    acl.admit(folder, _gid())


def _take_back(folder: int, depth: int) -> None:
    for inner in _folders_in(folder, depth):
        _take_back(inner, depth - 1)
    with suppress(OSError), _as_owner(folder):
        acl.stop_passing_on(folder, _gid())


def _folders_in(parent: int, depth: int) -> Iterator[int]:
    """The folders that this process can read, each open in its turn. None at the depth 0."""
    if depth == 0:
        return
    with os.scandir(parent) as entries:
        names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    for name in names:
        with suppress(OSError), _opened(name, parent) as folder:
            yield folder


def _is_a_members(folder: int) -> bool:
    owner = accounts.find(pwd.getpwuid, os.fstat(folder).st_uid)
    return bool(owner) and _gid() in os.getgrouplist(owner.pw_name, owner.pw_gid)


def _has_the_rule(folder: Path) -> bool:
    with suppress(OSError):
        return acl.passes_on(folder, _gid())
    return False


def _may_write(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK, effective_ids=True)


def _gid() -> int:
    return grp.getgrnam("ray").gr_gid


@contextmanager
def _opened(path: Path | str, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, _NO_LINK, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _as_service(groups: Sequence[str]) -> Iterator[None]:
    """Acts as the service, since NFS may squash root."""
    found = filter(None, (accounts.find(grp.getgrnam, name) for name in groups))
    gids = [*os.getgrouplist("ray", _gid()), *(group.gr_gid for group in found)]
    with accounts.acting_as(pwd.getpwnam("ray").pw_uid, _gid(), gids):
        yield


@contextmanager
def _as_owner(folder: int) -> Iterator[None]:
    """Acts as a folder's owner, who alone may change its access lists on NFS."""
    info = os.fstat(folder)
    with accounts.acting_as(info.st_uid, info.st_gid, []):
        yield


def _tried() -> dict[str, bool]:
    """The folders that this host has tried to give the rule, and whether each took it."""
    return dict(disk.read_map(layout.COMMON_FOLDERS).get("folders", {}))


def _note(ledger: Ledger, folder: str, *, took_it: bool) -> None:
    _save(ledger, _tried() | {folder: took_it})


def _save(ledger: Ledger, folders: dict[str, bool]) -> None:
    ledger.claim(layout.COMMON_FOLDERS)
    disk.write(layout.COMMON_FOLDERS, records.to_json(folders=folders), 0o644)
