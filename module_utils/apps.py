"""The actions that put an app's copies in place and take it away, and what is seen of apps."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import copies, host, layout
from .ledger import Ledger


def put_copy(ledger: Ledger, copy: str, delivery: Mapping[str, Any]) -> None:
    if host.checksum(delivery["path"]) not in delivery["checksums"].values():
        raise host.HostError(f"{copy} was damaged on its way; run the playbook again")
    packed = Path(delivery["path"]).read_bytes()
    with host.as_service():
        copies.unpack(layout.COPIES, copy, packed)


def remove_copies(_: Ledger, names: Sequence[str]) -> None:
    with host.as_service():
        for name in names:
            copies.remove(layout.COPIES, name)


def retire(_: Ledger, name: str) -> None:
    """Of several heads, only the leader takes it out of the cluster."""
    if Path(layout.LEADING).exists() or not Path(layout.HEADS).exists():
        launcher = (f"{layout.CURRENT}/bin/python", f"{layout.LIBEXEC}/launcher.py")
        env = {"PATH": os.defpath, "HOME": layout.HOME}
        who: dict[str, Any] = {"user": "ray", "group": "ray", "extra_groups": []}
        host.run(*launcher, name, "--retire", env=env, cwd="/", timeout=300, **who)
    with host.as_service():
        Path(layout.app_state(name)).unlink(missing_ok=True)


def versions() -> dict[str, str]:
    specs = {path.stem: host.read_map(path) for path in Path(layout.APPS).glob("*.json")}
    return {name: spec["version"] for name, spec in specs.items() if "copies" in spec}


def is_schedule(expression: str) -> bool:
    return bool(host.run("systemd-analyze", "calendar", "--", expression, accept=(0, 1)))
