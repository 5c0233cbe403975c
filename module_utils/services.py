"""Our units: systemd's view of them, and starting and stopping them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import layout
from .host import HostError, read_text, run

_PATIENCE = 90_000  # seconds: longer than any drain, which the unit itself limits
_SINCE = "ExecMainStartTimestampMonotonic"
_REVISIONS = ("RAYFLEET_APP_REVISION=", "RAYFLEET_HEAD_REVISION=")
_PROPERTIES = (
    "Id,LoadState,ActiveState,SubState,UnitFileState,MainPID,NRestarts,NeedDaemonReload,"
    f"StatusText,DropInPaths,{_SINCE}"
)
_OF_SERVICES = {"MainPID": "0", "NRestarts": "0", "StatusText": "", _SINCE: "0"}


def has_systemd() -> bool:
    return Path("/run/systemd/system").is_dir()


def app_units() -> list[str]:
    paths = Path(layout.UNITS).glob("ray-app-*")
    return sorted(path.name for path in paths if path.suffix in (".service", ".timer"))


def other_units() -> list[str]:
    """Those beside the node's, the firewall's and the apps' that this host has."""
    return _installed([layout.FORWARDER_SERVICE, *layout.HEAD_UNITS])


def states(*units: str) -> dict[str, dict[str, Any]]:
    if not units or not has_systemd():
        return {}
    blocks = run("systemctl", "show", f"--property={_PROPERTIES}", *units).strip().split("\n\n")
    shown = [dict(line.split("=", 1) for line in block.splitlines()) for block in blocks]
    return {unit["Id"]: _state(unit) for unit in shown}


def _state(unit: dict[str, str]) -> dict[str, Any]:
    unit = {**_OF_SERVICES, **unit}
    process = Path("/proc", unit["MainPID"])
    environment = (read_text(process / "environ") or "").split("\0")
    revisions = [entry for entry in environment if entry.startswith(_REVISIONS)]
    return {
        "installed": unit["LoadState"] == "loaded",
        "state": unit["ActiveState"],
        "enabled": unit["UnitFileState"] == "enabled",
        "restarts": int(unit["NRestarts"]),
        "needs_reload": unit["NeedDaemonReload"] == "yes",
        "status": unit["StatusText"],
        "uptime": time.monotonic() - int(unit[_SINCE]) / 1e6,
        "command": (read_text(process / "cmdline") or "").split("\0")[:-1],
        "revision": revisions[0].partition("=")[2] if revisions else None,
        "command_dropins": [
            path
            for path in unit["DropInPaths"].split()
            if "\nExecStart=" in (read_text(Path(path)) or "")
        ],
    }


def journal(unit: str, lines: int = 400, style: str = "cat") -> list[str]:
    try:
        options = (f"--unit={unit}", f"--lines={lines}", f"--output={style}")
        return run("journalctl", *options).splitlines()
    except HostError as error:
        return [str(error)]


def systemctl(*arguments: str) -> None:
    run("systemctl", *arguments, timeout=_PATIENCE)


def _installed(units: Sequence[str]) -> list[str]:
    return [unit for unit in units if Path(layout.UNITS, unit).exists()]


def enable(units: Sequence[str], then: str | None = None, wait: bool = True) -> None:
    """`then` is a verb of systemctl, such as restart."""
    systemctl("enable", *units)  # which has systemd read its units and drop-ins again
    if then:
        systemctl(then, *["--no-block"] * (not wait), *units)


def stop(units: Sequence[str], wait: bool = True) -> None:
    if installed := _installed(units):
        systemctl("stop", *["--no-block"] * (not wait), *installed)


def disable(units: Sequence[str]) -> None:
    if installed := _installed(units):
        systemctl("disable", "--now", *installed)


def reboot() -> None:
    """A moment from now, so that this run still gets its answer."""
    timer = ("--on-active=1", "--timer-property=AccuracySec=100ms")
    run("systemd-run", *timer, "systemctl", "reboot")
