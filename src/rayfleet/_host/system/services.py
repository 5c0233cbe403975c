"""Our units: systemd's view of them, and starting and stopping them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from rayfleet._host.frozen import frozen
from rayfleet._host.system import disk
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError, run
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Answer
from rayfleet._host.wire.observation import Unit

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


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def ours(ledger: Ledger) -> list[str]:
    """The units that we installed, whichever feature they belong to."""
    return [path.name for path in ledger.within(layout.UNITS) if disk.at(path).is_file()]


def of_apps(units: Sequence[str]) -> list[str]:
    return [unit for unit in units if unit.startswith("ray-app-")]


def daemons(ledger: Ledger) -> list[str]:
    """Our services that run as the user ray, less those of the apps."""
    units = [unit for unit in ours(ledger) if not of_apps([unit])]
    return [unit for unit in units if "\nUser=ray\n" in (disk.read_text(layout.unit(unit)) or "")]


def states(*units: str) -> dict[str, Unit]:
    if not units or not has_systemd():
        return {}
    blocks = run("systemctl", "show", f"--property={_PROPERTIES}", *units).strip().split("\n\n")
    shown = [dict(line.split("=", 1) for line in block.splitlines()) for block in blocks]
    return {unit["Id"]: _state(unit) for unit in shown}


def _state(unit: dict[str, str]) -> Unit:
    unit = {**_OF_SERVICES, **unit}
    process = Path("/proc", unit["MainPID"])
    environment = (disk.read_text(process / "environ") or "").split("\0")
    revisions = [entry for entry in environment if entry.startswith(_REVISIONS)]
    return Unit(
        installed=unit["LoadState"] == "loaded",
        state=unit["ActiveState"],
        enabled=unit["UnitFileState"] == "enabled",
        restarts=int(unit["NRestarts"]),
        needs_reload=unit["NeedDaemonReload"] == "yes",
        status=unit["StatusText"],
        uptime=time.monotonic() - int(unit[_SINCE]) / 1e6,
        command=(disk.read_text(process / "cmdline") or "").split("\0")[:-1],
        revision=revisions[0].partition("=")[2] if revisions else None,
        command_dropins=[
            path
            for path in unit["DropInPaths"].split()
            if "\nExecStart=" in (disk.read_text(path) or "")
        ],
    )


def journal(unit: str, lines: int = 400, style: str = "cat") -> list[str]:
    try:
        options = (f"--unit={unit}", f"--lines={lines}", f"--output={style}")
        return run("journalctl", *options).splitlines()
    except HostError as error:
        return [str(error)]


def systemctl(*arguments: str) -> None:
    run("systemctl", *arguments, timeout=_PATIENCE)


def _installed(units: Sequence[str]) -> list[str]:
    return [unit for unit in units if disk.exists(layout.unit(unit))]


def _command(verb: str, units: Sequence[str], *, wait: bool) -> None:
    if wait:
        systemctl(verb, *units)
    else:
        systemctl(verb, "--no-block", *units)


@frozen
class Enable(Action):
    """Has units start at boot, and systemd read its units and drop-ins again."""

    units: Sequence[str]
    then: str | None = None
    """A verb of systemctl, such as restart."""
    wait: bool = True

    def run(self, ledger: Ledger) -> None:
        systemctl("enable", *self.units)
        if self.then:
            _command(self.then, self.units, wait=self.wait)


@frozen
class Stop(Action):
    """Stops those of these units that are installed."""

    units: Sequence[str]
    wait: bool = True

    def run(self, ledger: Ledger) -> None:
        if installed := _installed(self.units):
            _command("stop", installed, wait=self.wait)


@frozen
class Disable(Action):
    """Stops those of these units that are installed, and keeps them from starting at boot."""

    units: Sequence[str]

    def run(self, ledger: Ledger) -> None:
        if installed := _installed(self.units):
            systemctl("disable", "--now", *installed)


@frozen
class Rebooting(Answer):
    boot: str
    """The id of the boot that is about to end."""


@frozen
class Reboot(Action):
    """Reboots the host a moment from now, so that the run still gets its answer."""

    seconds: int
    """How long the controller waits for the host to return."""

    def run(self, ledger: Ledger) -> Rebooting:
        timer = ("--on-active=1", "--timer-property=AccuracySec=100ms")
        run("systemd-run", *timer, "systemctl", "reboot")
        return Rebooting(boot_id())
