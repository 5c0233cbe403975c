"""The action that removes from a host what rayfleet made there, and nothing else."""

from __future__ import annotations

import os
import pwd
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import accounts, host, layout, services, shares
from .ledger import Ledger, account_is_ours


def uninstall(ledger: Ledger) -> dict[str, Any]:
    services.disable([unit.name for unit in ledger.within(layout.UNITS)])
    for path in sorted(ledger.made - {layout.MADE}):
        if not _others_may_use(Path(path), ledger):
            host.remove(path)
    services.systemctl("daemon-reload")
    shares.unmark(ledger)
    for path, (uid, gid, mode) in ledger.borrowed.items():
        with suppress(FileNotFoundError):
            os.chown(path, uid, gid)
            Path(path).chmod(mode)
    freed = pwd.getpwnam("ray").pw_uid if account_is_ours() else None
    accounts.remove(ledger)
    if ledger.owns(layout.MADE):  # last, so that a killed run can be completed
        host.remove(layout.MADE)
    kept = []
    for folder in map(Path, sorted(ledger.folders, reverse=True)):
        if folder.is_dir() and not folder.is_symlink() and not _remove_if_empty(folder):
            kept.append(str(folder))
            if folder.stat().st_uid == freed:
                os.chown(folder, 0, 0)  # or the next account to get that id would own it
    tops = [f for f in sorted(kept) if not any(str(up) in kept for up in Path(f).parents)]
    return {"remark": f"kept, since others' files are in them: {', '.join(tops)}"} if tops else {}


def _others_may_use(path: Path, ledger: Ledger) -> bool:
    """A folder directly in the scratch folder that is not named for a host was every host's."""
    if path.parent.name != "rayfleet" or path.name not in ("tmp", "spill"):
        return False
    return any(str(other) not in ledger.folders for other in path.parent.glob("*.*"))


def _remove_if_empty(folder: Path) -> bool:
    with suppress(OSError):
        folder.rmdir()
        return True
    return False
