"""The service's user and group, and who else is in that group."""

from __future__ import annotations

import grp
import os
import pwd
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from . import host, layout, services
from .ledger import ACCOUNT_COMMENT, Ledger, account_is_ours


def find(lookup: Callable[[Any], Any], key: int | str) -> Any:
    with suppress(KeyError):
        return lookup(key)
    return None


def _by_birth(group: grp.struct_group | None) -> list[str]:
    """Logins whose primary group it is, whom the group's own entry does not list."""
    users = pwd.getpwall() if group else ()
    return [u.pw_name for u in users if group and u.pw_gid == group.gr_gid and u.pw_name != "ray"]


def observe(
    ledger: Ledger, users: Sequence[str], groups: Sequence[str], uid: int | None
) -> dict[str, Any]:
    holder = find(pwd.getpwuid, uid) if uid else None
    user, group = find(pwd.getpwnam, "ray"), find(grp.getgrnam, "ray")
    return {
        "service_uid": user.pw_uid if user else None,
        "is_ours": account_is_ours(),
        "uid_holder": holder.pw_name if holder else None,
        "members": group.gr_mem if group else None,
        # Listing all logins is slow with a directory service, and a group that we made is nobody's.
        "primary_members": [] if ledger.group else _by_birth(group),
        "ssh_user": os.environ.get("SUDO_USER") or os.environ.get("DOAS_USER"),
        "missing_users": [name for name in users if not find(pwd.getpwnam, name)],
        "missing_groups": [name for name in groups if not find(grp.getgrnam, name)],
    }


def make(ledger: Ledger, uid: int | None) -> None:
    ledger.group |= not find(grp.getgrnam, "ray")
    ledger.save()
    if not find(grp.getgrnam, "ray"):
        gid = [f"--gid={uid}"] if uid and not find(grp.getgrgid, uid) else []
        host.run("groupadd", "--system", *gid, "ray")
    if not find(pwd.getpwnam, "ray"):
        home = (f"--home-dir={layout.HOME}", "--no-create-home", "--shell=/usr/sbin/nologin")
        ids = ("--gid=ray", *[f"--uid={uid}"] * bool(uid))
        host.run("useradd", "--system", *ids, f"--comment={ACCOUNT_COMMENT}", *home, "ray")


def set_uid(ledger: Ledger, uid: int) -> None:
    """Files first, so that a killed run leaves the old id to find them by."""
    services.stop([layout.SERVICE, *services.app_units(), *services.other_units()])
    old = pwd.getpwnam("ray").pw_uid
    ours = [path for path in (*ledger.made, *ledger.folders) if os.path.lexists(path)]
    owned = [path for path in (layout.HOME, *ours) if os.lstat(path).st_uid == old]
    host.run(
        "chown",
        "--recursive",
        "--no-dereference",
        f"--from={old}",
        uid,
        layout.HOME,
        *owned,
        timeout=3600,
    )
    host.run("usermod", f"--uid={uid}", "ray")


def set_member(ledger: Ledger, user: str, member: bool) -> None:
    ledger.members = ledger.members | {user} if member else ledger.members - {user}
    ledger.save()
    if member != (user in grp.getgrnam("ray").gr_mem):
        # Unlike usermod, gpasswd also takes logins that come from a directory service.
        host.run("gpasswd", "--add" if member else "--delete", user, "ray")


def remove(ledger: Ledger) -> None:
    group = find(grp.getgrnam, "ray")
    if account_is_ours():
        if group and not ledger.group:  # userdel would take a group of the user's name along
            host.run("usermod", "--gid=0", "ray")
        host.run("userdel", "ray")
    if group := find(grp.getgrnam, "ray"):
        if ledger.group and not _by_birth(group):
            host.run("groupdel", "ray")
        else:
            for user in ledger.members.intersection(group.gr_mem):
                host.run("gpasswd", "--delete", user, "ray")
