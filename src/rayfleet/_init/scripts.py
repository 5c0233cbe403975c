"""Find `ray start` and `pip install` in the file's shell commands, and list the rest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from rayfleet._init.draft import Draft, Group, NotCarriedError
from rayfleet._init.pip_install import PipInstall, carry_installs
from rayfleet._init.ray_start import RayStart, carry_start
from rayfleet._init.shell import Command, assignment, basename, commands, shown
from rayfleet._init.source import COMMAND_KEYS, Config

_CALL = re.compile(r"(ray) (start|stop)|(pip)[\d.]* (install)")
_LAUNCHER = re.compile(
    r"python[\d.]*|sudo|env|exec|nohup|time|nice|numactl|taskset"
    r"|uv|conda|(micro)?mamba|pixi|poetry|pipenv"
)
_PLAIN_LAUNCHER = re.compile(r"((sudo|env|exec|nohup|time|uv|\S*python[\d.]* -m)( |$))*")
_ACTIVATION = re.compile(r"\bactivate\b|conda\.sh")


def carry_scripts(draft: Draft, config: Config) -> None:
    installs = []
    for key in COMMAND_KEYS:
        section = _Section(draft, key)
        for script in filter(None, config.get(key) or []):
            section.read(script)
        section.finish()
        installs += section.installs
    carry_installs(draft, installs)


@dataclass
class _Section:
    """One list of commands. `ray up` gives each of its items a new shell."""

    draft: Draft
    key: str
    starts: list[RayStart] = field(default_factory=list)
    installs: list[PipInstall] = field(default_factory=list)
    assigned: list[str] = field(default_factory=list)

    @property
    def groups(self) -> list[Group]:
        head, workers = self.draft.head, self.draft.workers
        return {"head": [head], "worker": [workers]}.get(self.key.split("_")[0], [head, workers])

    def read(self, script: str) -> None:
        try:
            found = commands(script)
        except NotCarriedError as why:
            self._leave(shown(script), why)
            return
        exported: dict[str, str] = {}
        for command in found:
            match command.words:
                case ("true" | ":",):
                    pass
                case _ if command.is_fallback:
                    self._leave(command, "it runs only if the command before it fails")
                case ("export", *words) if all(map(assignment, words)):
                    exported |= self._assignments(words)
                case ("unset", *names) if exported.keys() >= set(names):
                    exported = {name: exported[name] for name in exported if name not in names}
                case _:
                    self._read_command(command, exported)

    def finish(self) -> None:
        if len(self.starts) == 1:
            (group,) = self.groups
            carry_start(self.draft, group, self.starts[0])
        else:
            for start in self.starts:
                self._leave(shown("ray start", *start.arguments), "a host runs one Ray node")
        for name in self.assigned:
            if not any(name in start.environment for start in self.starts):
                self._leave(name, "it was not in the environment of ray start; ray_env takes it")

    def _read_command(self, command: Command, exported: dict[str, str]) -> None:
        prefix, call, arguments = _find_call(command.words)
        launcher = [word for word in prefix if not assignment(word)]
        if call == "ray stop":
            return
        is_wanted = call == "pip install" or (call == "ray start" and "start" in self.key)
        if launcher and not (is_wanted and _LAUNCHER.fullmatch(basename(launcher[0]))):
            self._leave(command, _why_not(command))
            return
        environment = exported | self._assignments(prefix)
        if not _PLAIN_LAUNCHER.fullmatch(shown(*launcher)):
            self._leave(shown(*launcher), f"rayfleet runs {call} directly")
        if call == "pip install":
            self.installs.append(PipInstall(self.key, arguments, self.groups))
        elif is_wanted:
            self.starts.append(RayStart(self.key, arguments, environment))
        elif call:
            self._leave(command, "only the start commands are searched for it")

    def _assignments(self, words: Sequence[str]) -> dict[str, str]:
        variables = dict(filter(None, map(assignment, words)))
        self.assigned += variables
        return variables

    def _leave(self, what: object, why: object) -> None:
        self.draft.leave(f"{self.key}: {what}", why)


def _find_call(words: Sequence[str]) -> tuple[Sequence[str], str | None, Sequence[str]]:
    """Split `sudo pip3 install x` into (`sudo`, "pip install", `x`)."""
    for position, (program, verb) in enumerate(pairwise(words)):
        if call := _CALL.fullmatch(f"{basename(program)} {verb}"):
            return words[:position], " ".join(filter(None, call.groups())), words[position + 2 :]
    return words, None, ()


def _why_not(command: Command) -> str:
    if _ACTIVATION.search(str(command)):
        return "rayfleet builds its own environment; put this one's packages in ray_pip_packages"
    if command.program == "ulimit":
        return "the limits are those of ray.service"
    return "rayfleet runs no shell commands; use a playbook of your own"
