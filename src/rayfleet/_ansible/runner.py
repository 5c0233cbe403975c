"""Running one of our playbooks through ansible-runner, and getting its result."""

import argparse
import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from ansible_runner import Runner, RunnerConfig

from rayfleet._ansible import terminals
from rayfleet._collection import COLLECTION
from rayfleet._declare.sources import (
    VAULT_HINT,
    endless_variables,
    is_payload,
    unread_source,
    without_quotations,
)
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors

# ansible-runner sets these over ansible.cfg; the first would turn host key checking off.
_IMPOSED = ("ANSIBLE_HOST_KEY_CHECKING", "ANSIBLE_CACHE_PLUGIN", "ANSIBLE_CACHE_PLUGIN_CONNECTION")
# Ansible does not start in a locale that is not UTF-8, or not installed.
_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
# Of a warning or an error: not the lines of the user's files that Ansible quotes below it.
_COMPLAINT = re.compile(r"\[(ERROR|WARNING)\]|ERROR:|Origin: (?!<)|ansible-playbook: error")


@dataclass
class _Events:
    """What ansible-runner reports of a run, as far as it explains a missing result."""

    feed: TextIO
    listen: Callable[[Mapping[str, Any]], None]
    half_read: str = ""
    kinds: set[str] = field(default_factory=set)
    complaints: list[str] = field(default_factory=list)
    """Warnings and errors have no fields: an event has only their text."""

    def note(self, event: Mapping[str, Any]) -> bool:
        self.kinds.add(event.get("event", ""))
        self.complaints += [
            without_quotations(line.strip())
            for line in event.get("stdout", "").splitlines()
            if _COMPLAINT.match(line) and not line.startswith(f"Origin: {COLLECTION}")
        ]
        self.listen({"log": event.get("stdout", "")})
        return False  # do not write it to a file

    def pass_on_news(self) -> bool:
        *lines, self.half_read = (self.half_read + self.feed.read()).split("\n")
        for line in lines:
            self.listen(json.loads(line))
        return False  # do not cancel

    def matching(self, pattern: str) -> list[Any]:
        return re.findall(pattern, "\n".join(self.complaints))

    @property
    def evidence(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(line[:400] for line in self.complaints))[:12]


def run_playbook(
    name: str,
    arguments: Sequence[str],
    variables: Mapping[str, object],
    passwords: Mapping[str, str],
    listen: Callable[[Mapping[str, Any]], None] | None = None,
) -> dict[str, Any]:
    """What the playbook published. `passwords` maps Ansible's prompts to their answers.

    `listen` gets the steps' news as it comes, and Ansible's own output under `log`.
    """
    refuse_errors(finding for path in _sources(arguments) for finding in endless_variables(path))
    # Runner's files hold the environment and the arguments: keep them private, and off the disk.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="rayfleet-", dir=memory) as folder:
        result = Path(folder, "result.json")
        news = Path(folder, "news.jsonl")
        files = {"__ray_output": str(result), **({"__ray_news": str(news)} if listen else {})}
        ours = json.dumps({**variables, **files})
        config = RunnerConfig(
            private_data_dir=folder,
            project_dir=str(Path.cwd()),  # where ansible.cfg and relative paths are looked for
            playbook=str(COLLECTION / "playbooks" / f"{name}.yml"),
            cmdline=shlex.join([*arguments, "--extra-vars", ours]),
            passwords=dict(passwords),
            suppress_env_files=True,
            only_failed_event_data=True,  # results may be large, and hold secrets
            quiet=True,
        )
        config.prepare()
        config.env = _environment(config.env, folder)
        config.pexpect_timeout = 0.2  # how often it asks whether to cancel
        terminals.close_at_once_when_done()
        with news.open("a+") as feed:
            events = _Events(feed, listen or (lambda _: None))
            Runner(config, event_handler=events.note, cancel_callback=events.pass_on_news).run()
            events.pass_on_news()
        _refuse_unread_sources(events)
        if not result.exists():
            raise RefusalError(_explain(events))
        published = dict(json.loads(result.read_text()))
        if "findings" in published:
            published["findings"] += [finding.to_dict() for finding in _repeated_keys(events)]
        return published


def _sources(arguments: Sequence[str]) -> list[Path]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-i", "--inventory", "--inventory-file", action="append", nargs="?")
    if not (sources := parser.parse_known_args(arguments)[0].inventory):
        from ansible.config.manager import ConfigManager  # slow to import
        from ansible.errors import AnsibleError

        with suppress(AnsibleError):  # Ansible says what is wrong with ansible.cfg
            sources = ConfigManager().get_config_value("DEFAULT_HOST_LIST")
    return [Path(source) for source in sources or () if source and "," not in source]


def _environment(prepared: Mapping[str, str], folder: str) -> dict[str, str]:
    kept = {k: v for k, v in prepared.items() if k not in _IMPOSED}
    return (
        kept
        | {name: os.environ[name] for name in _IMPOSED if name in os.environ}
        | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
            "LC_ALL": _LOCALE,
            "ANSIBLE_LOCAL_TEMP": folder,
            "ORIGINAL_STDOUT_CALLBACK": "default",  # which words the events' text
            "ANSIBLE_NOCOLOR": "true",
            "ANSIBLE_FORCE_COLOR": "false",
            "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
        }
    )


def _repeated_keys(events: _Events) -> Iterator[Finding]:
    """A playbook shows these warnings itself."""
    for key, place in events.matching(r"Found duplicate mapping key (.*)\.\nOrigin: (.*)"):
        message = f"{place} repeats the key {key}, and only its last value counts"
        yield Finding(Code.VALUE_INVALID, None, message, "Keep one of them.", "warning")


def _refuse_unread_sources(events: _Events) -> None:
    """Here as well as in the playbook, since only Ansible's warnings have the parsers' reasons."""
    paths = map(Path, events.matching(r"Unable to parse (.+?) as an inventory source"))
    if unread := [path for path in paths if not path.is_dir() and not is_payload(path)]:
        first, *more = unread
        raise RefusalError(unread_source(first, events.evidence), *map(unread_source, more))


def _explain(events: _Events) -> Finding:
    code = Code.INVENTORY_UNREADABLE
    message, hint = "Ansible stopped before it had a result", "Correct what it names."
    if "runner_on_unreachable" in events.kinds:
        code = Code.HEAD_UNREACHABLE
        message, hint = "no host can be reached", "Check the hosts' power and network, and SSH."
    elif events.matching("no hosts to target") or (
        "playbook_on_stats" in events.kinds and "runner_on_failed" not in events.kinds
    ):
        code = Code.HOST_UNKNOWN
        message, hint = "none of the cluster's hosts is selected", "Check -i and --limit."
    elif events.matching("No inventory was parsed"):
        message, hint = "there is no inventory", "Name a file, or a folder with one, with -i."
    elif events.matching("vault secrets"):
        message, hint = "a file cannot be decrypted", VAULT_HINT
    return Finding(code, None, message, hint, evidence=events.evidence)
