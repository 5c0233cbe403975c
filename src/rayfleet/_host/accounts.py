"""The service's user and group, and who else is in that group."""

from __future__ import annotations

import grp
import os
import pwd
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, programs, services
from rayfleet._host.system.ledger import ACCOUNT_COMMENT, Ledger, account_is_ours
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Call


def find(lookup: Callable[[Any], Any], key: int | str) -> Any:
    with suppress(KeyError):
        return lookup(key)
    return None


@contextmanager
def acting_as(uid: int, gid: int, groups: Sequence[int]) -> Iterator[None]:
    """Has a process of root's act as another user, and then again as whoever it was."""
    before = os.geteuid(), os.getegid(), os.getgroups()
    try:
        _become(uid, gid, groups)
        yield
    finally:
        _become(*before)


def _become(uid: int, gid: int, groups: Sequence[int]) -> None:
    os.seteuid(0)
    os.setgroups(groups)
    os.setegid(gid)
    os.seteuid(uid)


def _by_birth(group: grp.struct_group | None) -> list[str]:
    """The logins whose primary group it is, whom the group's own entry does not list."""
    if group is None:
        return []
    return [u.pw_name for u in pwd.getpwall() if u.pw_gid == group.gr_gid and u.pw_name != "ray"]


@frozen
class Accounts:
    service_uid: int | None
    members: Sequence[str] | None
    ssh_user: str | None
    missing_users: Sequence[str] = ()
    missing_groups: Sequence[str] = ()
    primary_members: Sequence[str] = ()
    is_ours: bool = False
    uid_holder: str | None = None
    """The user who has the id that ray_uid names."""


@frozen
class FindAccounts(Call[Accounts]):
    users: Sequence[str]
    groups: Sequence[str]
    uid: int | None

    def run(self) -> Accounts:
        holder = find(pwd.getpwuid, self.uid) if self.uid else None
        user, group = find(pwd.getpwnam, "ray"), find(grp.getgrnam, "ray")
        return Accounts(
            service_uid=user.pw_uid if user else None,
            members=group.gr_mem if group else None,
            ssh_user=os.environ.get("SUDO_USER") or os.environ.get("DOAS_USER"),
            missing_users=[name for name in self.users if not find(pwd.getpwnam, name)],
            missing_groups=[name for name in self.groups if not find(grp.getgrnam, name)],
            # Listing all logins is slow with a directory service, and our own group is nobody's.
            primary_members=[] if Ledger.load().group else _by_birth(group),
            is_ours=account_is_ours(),
            uid_holder=holder.pw_name if holder else None,
        )


@frozen
class MakeAccount(Action):
    """Makes the user and the group ray, unless they exist."""

    uid: int | None

    def run(self, ledger: Ledger) -> None:
        ledger.group |= not find(grp.getgrnam, "ray")
        ledger.save()
        if not find(grp.getgrnam, "ray"):
            gid = [f"--gid={self.uid}"] if self.uid and not find(grp.getgrgid, self.uid) else []
            programs.run("groupadd", "--system", *gid, "ray")
        if not find(pwd.getpwnam, "ray"):
            home = (f"--home-dir={layout.HOME}", "--no-create-home", "--shell=/usr/sbin/nologin")
            ids = ["--gid=ray", f"--uid={self.uid}"] if self.uid else ["--gid=ray"]
            programs.run("useradd", "--system", *ids, f"--comment={ACCOUNT_COMMENT}", *home, "ray")


@frozen
class SetUid(Action):
    """Stops all that runs as the user ray, and hands our files to the new id."""

    uid: int

    def run(self, ledger: Ledger) -> None:
        running = [*services.daemons(ledger), *services.of_apps(services.ours(ledger))]
        services.Stop(running).run(ledger)
        old = pwd.getpwnam("ray").pw_uid
        ours = [path for path in (*ledger.made, *ledger.folders) if disk.exists(path)]
        owned = [path for path in ours if os.lstat(path).st_uid == old]
        # Files first, so that a killed run leaves the old id to find them by.
        options = ("--recursive", "--no-dereference", f"--from={old}")
        programs.run("chown", *options, self.uid, layout.HOME, *owned, timeout=3600)
        programs.run("usermod", f"--uid={self.uid}", "ray")


@frozen
class SetMember(Action):
    """Puts a login in the group ray, or takes it out."""

    user: str
    member: bool

    def run(self, ledger: Ledger) -> None:
        if self.member:
            ledger.members.add(self.user)
        else:
            ledger.members.discard(self.user)
        ledger.save()
        if self.member != (self.user in grp.getgrnam("ray").gr_mem):
            # Unlike usermod, gpasswd also takes logins that come from a directory service.
            programs.run("gpasswd", "--add" if self.member else "--delete", self.user, "ray")


@frozen
class MakeWatcherAccount(Action):
    """Makes the watcher's user. One of systemd's dynamic users could not ask D-Bus about units."""

    def run(self, ledger: Ledger) -> None:
        if not find(pwd.getpwnam, layout.WATCHER_USER):
            home = ("--home-dir=/", "--no-create-home", "--shell=/usr/sbin/nologin")
            options = ("--system", "--user-group", f"--comment={ACCOUNT_COMMENT}", *home)
            programs.run("useradd", *options, layout.WATCHER_USER)


def remove(ledger: Ledger) -> None:
    """Removes the users and the group if we made them, or else only the members that we added."""
    watcher = find(pwd.getpwnam, layout.WATCHER_USER)
    if watcher and watcher.pw_gecos == ACCOUNT_COMMENT:
        programs.run("userdel", layout.WATCHER_USER)
    group = find(grp.getgrnam, "ray")
    if account_is_ours():
        if group and not ledger.group:  # userdel would take a group of the user's name along
            programs.run("usermod", "--gid=0", "ray")
        programs.run("userdel", "ray")
    if group := find(grp.getgrnam, "ray"):
        if ledger.group and not _by_birth(group):
            programs.run("groupdel", "ray")
        else:
            for user in ledger.members.intersection(group.gr_mem):
                programs.run("gpasswd", "--delete", user, "ray")
