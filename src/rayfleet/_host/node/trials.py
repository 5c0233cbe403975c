"""Tries a new or edited check before it is installed, as the service would run it."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field, replace

from rayfleet._host.frozen import frozen
from rayfleet._host.node import checks
from rayfleet._host.system import disk, programs
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.system.programs import HostError
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Call
from rayfleet._host.wire.records import CheckSpec

# The lines of a unit that decide what its processes can see and do.
_SURROUNDINGS = re.compile(
    r"^(?:Environment(?:File)?|SupplementaryGroups|WorkingDirectory|UMask|NoNewPrivileges"
    r"|CapabilityBoundingSet|LockPersonality|(?:Private|Protect|Device)\w+|\w+Paths)"
    r"=(?!'?RAYFLEET_).*(?<!\\)$",
    re.MULTILINE,
)
_CANNOT_RUN = (126, 127)  # a shell's statuses for a command that is not executable, or not there
_TIMED_OUT = (124, 137)  # those of `timeout`
_MOST_SECONDS = 60  # so that no plan waits for a check that may take hours
_SYSTEMD_SECONDS = 10


@frozen
class Trial:
    """What came of trying one check."""

    passed: bool | None
    """None if it was not run, since its command or the host's service is not there."""
    output: str = ""
    is_missing: bool = False
    """Its command is not there, or cannot be executed."""


@frozen
class Trials:
    """Those of the checks that are new or edited, by name."""

    by_name: Mapping[str, Trial] = field(default_factory=dict)


@frozen
class TryChecks(Call[Trials]):
    declared: Mapping[str, CheckSpec]
    search_path: str
    """The PATH that the service is to have."""

    def run(self) -> Trials:
        known = checks.installed()[0] or {}
        new = {name: spec for name, spec in self.declared.items() if known.get(name) != spec}
        with ThreadPoolExecutor(len(new) or 1) as pool:
            return Trials(dict(zip(new, pool.map(self._try, new.values()))))

    def _try(self, check: CheckSpec) -> Trial:
        if absence := _absence(check, self.search_path):
            return Trial(None, absence, is_missing=True)
        if not Ledger.load().owns(layout.UNIT) or not disk.exists(layout.UNIT):
            return Trial(None)
        try:
            return _run_as_the_service(check)
        except HostError as error:
            return Trial(False, f"it could not be tried: {error}")


@frozen
class FindCommands(Action):
    """Fails unless these checks' commands are there, now that the run has installed packages."""

    declared: Mapping[str, CheckSpec]
    search_path: str

    def run(self, ledger: Ledger) -> None:
        for name, check in self.declared.items():
            if absence := _absence(check, self.search_path):
                raise HostError(f"the check {name} of ray_checks cannot run: {absence}")


def _absence(check: CheckSpec, search_path: str) -> str | None:
    """What is wrong with the program that a check names, if anything."""
    program = check.command[0]
    if "/" in program:
        path = disk.at(program if program.startswith("/") else f"{layout.HOME}/{program}")
        if shutil.which(path):
            return None
        return f"{program} is not executable" if path.exists() else f"there is no {program}"
    folders = ":".join(str(disk.at(folder)) for folder in search_path.split(":"))
    return None if shutil.which(program, path=folders) else f"there is no command {program}"


def command_line(check: CheckSpec, unit: str) -> list[str]:
    """What runs a check once, in a unit of its own with the surroundings that `unit` gives."""
    words = ["timeout", "--kill-after=1", str(check.timeout), *check.command]
    return [
        *("systemd-run", "--quiet", "--wait", "--pipe", "--collect"),
        "--description=rayfleet tries a check",
        *(f"--property={line}" for line in _SURROUNDINGS.findall(unit)),
        f"--property=JoinsNamespaceOf={layout.SERVICE}",  # for its /tmp
        *("--uid=ray", "--gid=ray", "--"),
        *(word.replace("$", "$$") for word in words),
    ]


def _run_as_the_service(check: CheckSpec) -> Trial:
    unit = programs.run("systemctl", "cat", layout.SERVICE)
    check = replace(check, timeout=min(check.timeout, _MOST_SECONDS))
    result = checks.execute(command_line(check, unit), check.timeout + _SYSTEMD_SECONDS)
    if result.status in _TIMED_OUT:
        return Trial(False, f"no result in {check.timeout} s")
    return Trial(result.passed, result.output, is_missing=result.status in _CANNOT_RUN)
