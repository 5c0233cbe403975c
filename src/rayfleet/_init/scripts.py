"""Find `ray start` and `pip install` in the file's shell commands, and list the rest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from rayfleet._declare.spec import HEAD_GROUP, WORKER_GROUP
from rayfleet._init.draft import GROUPS, Draft, NotCarriedError, advice
from rayfleet._init.pip_install import INDEX_VARIABLES, PipCall, carry_pip
from rayfleet._init.ray_start import RayStart, carry_start
from rayfleet._init.shell import Command, assignment, basename, commands, shown
from rayfleet._init.source import COMMAND_KEYS, Config

_CALL = re.compile(r"(ray)(?:\.scripts\.scripts)? (start|stop)|(pip)[\d.]* (install|config)")
_LAUNCHER = re.compile(
    r"python[\d.]*|sudo|env|exec|nohup|time|nice|numactl|taskset"
    r"|uv|conda|(micro)?mamba|pixi|poetry|pipenv"
)
_PLAIN_LAUNCHER = re.compile(r"((sudo|env|exec|nohup|time|uv|\S*python[\d.]* -m)( |$))*")
_OTHER_COMMANDS = {
    r".*(conda|mamba) (env )?(create|install).*|.*\b(venv|virtualenv|pyenv) .*": (
        "rayfleet builds its own environment, from ray_python and ray_pip_packages"
    ),
    r".*(\bactivate\b|conda\.sh).*": (
        "rayfleet builds its own environment; put this one's packages in ray_pip_packages"
    ),
    r"(sudo )?(apt(-get)?|dnf|yum|zypper) .*\binstall .*": "ray_system_packages installs these",
    r"ulimit\b.*": "the limits are those of ray.service",
    r"echo .*\bexport .*|(source|\.) .*(rc|profile|env)": (
        "the service reads no shell profile; ray_env takes variables, and ray_extra_path folders"
    ),
    r"(sudo )?usermod .*": "ray_service_groups gives the service further groups",
    r"(sudo )?mkdir .*": "ray_writable_paths makes the folders that tasks write to",
    r"(nohup )?(serve (run|deploy)|ray job submit|python[\d.]* \S+\.py)\b.*": (
        "if it is to keep running, ray_apps takes it"
    ),
}
_ANY_COMMAND = "rayfleet runs no shell commands; use a playbook of your own"


def carry_scripts(draft: Draft, config: Config) -> None:
    pip_calls = []
    for key in COMMAND_KEYS:
        section = _Section(draft, key)
        for script in filter(None, config.get(key) or []):
            section.read(script)
        section.finish()
        pip_calls += section.pip_calls
    carry_pip(draft, pip_calls)


@dataclass
class _Section:
    """One list of commands. `ray up` gives each of its items a new shell."""

    draft: Draft
    key: str
    starts: list[RayStart] = field(default_factory=list)
    pip_calls: list[PipCall] = field(default_factory=list)
    assigned: list[str] = field(default_factory=list)

    @property
    def groups(self) -> Sequence[str]:
        return {"head": [HEAD_GROUP], "worker": [WORKER_GROUP]}.get(self.key.split("_")[0], GROUPS)

    def read(self, script: str) -> None:
        try:
            found = commands(script)
        except NotCarriedError as why:
            self._leave(shown(script), why)
            return
        exported: dict[str, str] = {}
        for command in found:
            match command.words:
                case ("true" | ":",) | ("ray", "disable-usage-stats"):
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
        used = {name for start in self.starts for name in start.environment}
        for call in self.pip_calls:
            used |= INDEX_VARIABLES.keys() & call.environment
        for name in self.assigned:
            if name not in used:
                self._leave(name, "it was not in the environment of ray start; ray_env takes it")

    def _read_command(self, command: Command, exported: dict[str, str]) -> None:
        prefix, call, arguments = _find_call(command.words)
        launcher = [word for word in prefix if not assignment(word)]
        if call == "ray stop":
            return
        is_pip = call in ("pip install", "pip config")
        is_wanted = is_pip or (call == "ray start" and "start" in self.key)
        if launcher and not (is_wanted and _LAUNCHER.fullmatch(basename(launcher[0]))):
            self._leave(command, advice(_OTHER_COMMANDS, str(command), _ANY_COMMAND))
            return
        environment = exported | self._assignments(prefix)
        if not _PLAIN_LAUNCHER.fullmatch(shown(*launcher)):
            self._leave(shown(*launcher), f"rayfleet runs {call} directly")
        if call and is_pip:
            self.pip_calls.append(PipCall(self.key, call, arguments, environment, self.groups))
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
