"""Ansible's usual flags, which are handed on as they are."""

import argparse
import getpass
import re
from collections.abc import Callable, Mapping
from typing import Any

from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._report import Report

_WITH_VALUE = {
    ("-i", "--inventory"): "the inventory; may be repeated (default: from ansible.cfg)",
    ("-l", "--limit"): "only the hosts that match this pattern",
    ("-e", "--extra-vars"): "variables, as key=value, JSON or @file",
    ("-u", "--user"): "the SSH user",
    ("--private-key", "--key-file"): "the SSH key",
    ("-c", "--connection"): "the connection plugin",
    ("-T", "--timeout"): "the connection timeout, in seconds",
    ("-f", "--forks"): "how many hosts to reach at once",
    ("--ssh-common-args",): "further arguments for ssh, sftp and scp",
    ("--ssh-extra-args",): "further arguments for ssh",
    ("--become-method",): "how to become root",
    ("--become-password-file", "--become-pass-file"): "a file with the sudo password",
    ("--connection-password-file", "--conn-pass-file"): "a file with the SSH password",
    ("--vault-id",): "a Vault identity, as LABEL@FILE or LABEL@prompt",
    ("--vault-password-file", "--vault-pass-file"): "a file with the Vault password",
}
# Each with the prompt that Ansible will show, as a pattern.
_ASKING = {
    ("-k", "--ask-pass"): ("SSH password", r"SSH password: "),
    ("-K", "--ask-become-pass"): ("BECOME password", r"BECOME password.*: "),
    ("-J", "--ask-vault-password", "--ask-vault-pass"): ("Vault password", r"Vault password: "),
}


class _HandOn(argparse.Action):
    def __call__(self, _: Any, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        long = next(name for name in self.option_strings if name.startswith("--"))
        args.ansible = [*args.ansible, long if self.nargs == 0 else f"{long}={value}"]


def add(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(ansible=[])
    group = parser.add_argument_group("as for ansible-playbook")
    for names, summary in _WITH_VALUE.items():
        group.add_argument(*names, action=_HandOn, metavar="VALUE", help=summary)
    for asking, (what, _) in _ASKING.items():
        group.add_argument(*asking, action=_HandOn, nargs=0, help=f"ask for the {what}")
    group.add_argument("-b", "--become", action=_HandOn, nargs=0, help="accepted; always on")


def ask_passwords(args: argparse.Namespace) -> dict[str, str]:
    """Ask now, since Ansible's own prompts would go to ansible-runner and not to the user."""
    prompts = [prompt for names, prompt in _ASKING.items() if names[1] in args.ansible]
    for argument in args.ansible:
        if match := re.fullmatch(r"--vault-id=(?:(.+)@)?prompt", argument):
            what = f"Vault password ({match[1] or 'default'})"
            prompts.append((what, re.escape(f"{what}: ")))
    try:
        return {pattern: getpass.getpass(f"{what}: ") for what, pattern in prompts}
    except EOFError:
        message, hint = "no password was given", "Where nobody can type, use a password file."
        raise RefusalError(Finding(Code.VALUE_INVALID, None, message, hint)) from None


def run(
    playbook: str,
    args: argparse.Namespace,
    options: Mapping[str, object],
    listen: Callable[[Mapping[str, Any]], None] | None = None,
) -> dict[str, Any]:
    """For a playbook whose result is a report only if it refused."""
    from rayfleet._ansible.runner import run_playbook

    result = run_playbook(
        playbook, args.ansible, {"__ray_options": options}, ask_passwords(args), listen
    )
    if "findings" in result:
        raise RefusalError(*Report.from_dict(result).findings)
    return result
