"""The action that removes from a host what rayfleet made there, and nothing else."""

from __future__ import annotations

import os
import pwd
from contextlib import suppress
from pathlib import Path

from rayfleet._host import accounts, common_folders, shares
from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk, services
from rayfleet._host.system.ledger import Ledger, account_is_ours
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Remark


@frozen
class Uninstall(Action):
    def run(self, ledger: Ledger) -> Remark | None:
        services.Disable(services.ours(ledger)).run(ledger)
        common_folders.unshare_all(ledger)
        for path in sorted(ledger.made - {layout.MADE}):
            if not _others_may_use(Path(path), ledger):
                disk.remove(path)
        services.systemctl("daemon-reload")
        shares.unmark(ledger)
        _give_back_borrowed(ledger)
        freed_uid = pwd.getpwnam("ray").pw_uid if account_is_ours() else None
        accounts.remove(ledger)
        if ledger.owns(layout.MADE):  # last, so that a killed run can be completed
            disk.remove(layout.MADE)
        if kept := _remove_empty_folders(ledger, freed_uid):
            return Remark(f"kept, since others' files are in them: {', '.join(kept)}")
        return None


def _others_may_use(path: Path, ledger: Ledger) -> bool:
    """Whether it is a scratch folder with no host's name, in a place that other hosts use."""
    if path.parent.name != "rayfleet" or path.name not in ("tmp", "spill"):
        return False
    return any(other not in ledger.folders for other in disk.matching(f"{path.parent}/*.*"))


def _give_back_borrowed(ledger: Ledger) -> None:
    for path, (uid, gid, mode) in ledger.borrowed.items():
        with suppress(FileNotFoundError):
            os.chown(disk.at(path), uid, gid)
            disk.at(path).chmod(mode)


def _remove_empty_folders(ledger: Ledger, freed_uid: int | None) -> list[str]:
    """Returns the outermost of those that stay."""
    kept = []
    for name in sorted(ledger.folders, reverse=True):
        folder = disk.at(name)
        if folder.is_dir() and not folder.is_symlink() and not disk.remove_if_empty(name):
            kept.append(name)
            if folder.stat().st_uid == freed_uid:
                os.chown(folder, 0, 0)  # or the next account to get that id would own it
    return [name for name in sorted(kept) if not any(str(up) in kept for up in Path(name).parents)]
