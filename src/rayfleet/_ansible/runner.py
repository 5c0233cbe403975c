"""Running one of our playbooks through ansible-runner, and getting its result."""

import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible_runner import Runner, RunnerConfig

from rayfleet._collection import COLLECTION
from rayfleet._declare.sources import VAULT_HINT, is_payload, unread_source, without_quotations
from rayfleet._findings import Code, Finding, RefusalError

# ansible-runner sets these over ansible.cfg; the first would turn host key checking off.
_IMPOSED = ("ANSIBLE_HOST_KEY_CHECKING", "ANSIBLE_CACHE_PLUGIN", "ANSIBLE_CACHE_PLUGIN_CONNECTION")
# Ansible does not start in a locale that is not UTF-8, or not installed.
_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_UNREACHABLE = "UNREACHABLE!"


def run_playbook(
    name: str,
    arguments: Sequence[str],
    variables: Mapping[str, object],
    passwords: Mapping[str, str],
) -> dict[str, Any]:
    """What the playbook published. `passwords` maps Ansible's prompts to their answers."""
    # Runner's files hold the environment and the arguments: keep them private, and off the disk.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="rayfleet-", dir=memory) as folder:
        result = Path(folder, "result.json")
        ours = json.dumps({**variables, "__ray_output": str(result)})
        config = RunnerConfig(
            private_data_dir=folder,
            project_dir=str(Path.cwd()),  # where ansible.cfg and relative paths are looked for
            playbook=str(COLLECTION / "playbooks" / f"{name}.yml"),
            cmdline=shlex.join([*arguments, "--extra-vars", ours]),
            passwords=dict(passwords),
            suppress_env_files=True,
            quiet=True,
        )
        config.prepare()
        config.env = _environment(config.env, folder)
        runner = Runner(config)
        runner.run()
        with runner.stdout as stdout:
            output = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", stdout.read())
        _refuse_unread_sources(output)
        if not result.exists():
            raise RefusalError(_explain(output))
        published = dict(json.loads(result.read_text()))
        if name == "_check":
            published["findings"] += [finding.to_dict() for finding in _repeated_keys(output)]
        return published


def _environment(prepared: Mapping[str, str], folder: str) -> dict[str, str]:
    kept = {k: v for k, v in prepared.items() if k not in _IMPOSED}
    return (
        kept
        | {name: os.environ[name] for name in _IMPOSED if name in os.environ}
        | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
            "LC_ALL": _LOCALE,
            "ANSIBLE_LOCAL_TEMP": folder,
            "ANSIBLE_STDOUT_CALLBACK": "ansible.builtin.minimal",
            "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
        }
    )


def _complaints(output: str) -> tuple[str, ...]:
    """Ansible's own words, without the lines of the user's files that it quotes."""
    lines = re.findall(
        r"^(?:\[(?:ERROR|WARNING)\]|ERROR:|Origin: (?!<)|ansible-playbook: error).*",
        output,
        re.MULTILINE,
    )
    theirs = (line for line in lines if not line.startswith(f"Origin: {COLLECTION}"))
    return tuple(dict.fromkeys(without_quotations(line.strip())[:400] for line in theirs))[:12]


def _repeated_keys(output: str) -> Iterator[Finding]:
    """A playbook shows these warnings itself."""
    for key, place in re.findall(r"Found duplicate mapping key (.*)\.\s+Origin: (.*\S)", output):
        message = f"{place} repeats the key {key}, and only its last value counts"
        yield Finding(Code.VALUE_INVALID, None, message, "Keep one of them.", "warning")


def _refuse_unread_sources(output: str) -> None:
    """Here as well as in the playbook, since only the output has the parsers' reasons."""
    paths = map(Path, re.findall(r"Unable to parse (.+?) as an inventory source", output))
    if unread := [path for path in paths if not path.is_dir() and not is_payload(path)]:
        first, *more = unread
        raise RefusalError(unread_source(first, _complaints(output)), *map(unread_source, more))


def _explain(output: str) -> Finding:
    evidence = _complaints(output)
    if _UNREACHABLE in output:
        hint = "Check the hosts' power and network, and SSH."
        return Finding(
            Code.HEAD_UNREACHABLE, None, "no host can be reached", hint, evidence=evidence
        )
    if (
        not any(line.startswith(("[ERROR]", "ERROR:")) for line in evidence)
        or "no hosts to target" in output
    ):
        message, hint = "none of the cluster's hosts is selected", "Check -i and --limit."
        return Finding(Code.HOST_UNKNOWN, None, message, hint, evidence=evidence)
    message, hint = "Ansible stopped before it had a result", "Correct what it names."
    if "No inventory was parsed" in output:
        message, hint = "there is no inventory", "Name a file, or a folder with one, with -i."
    elif "vault secrets" in output:
        message, hint = "a file cannot be decrypted", VAULT_HINT
    return Finding(Code.INVENTORY_UNREADABLE, None, message, hint, evidence=evidence)
