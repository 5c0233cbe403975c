"""A command for each of the other playbooks. Its own arguments become the playbook's variables."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from rayfleet._cli import apply
from rayfleet._host.frozen import frozen


@frozen
class Argument:
    variable: str
    flag: str | None
    """None for a positional argument."""
    options: Mapping[str, Any]
    """Those of `add_argument`."""


@frozen
class Verb:
    playbook: str
    summary: str
    arguments: Sequence[Argument] = ()
    changes_hosts: bool = True
    """It then has a plan, which is shown first."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        for argument in self.arguments:
            if argument.flag:
                parser.add_argument(argument.flag, dest=argument.variable, **argument.options)
            else:
                parser.add_argument(argument.variable, **argument.options)
        if self.changes_hosts:
            apply.add_arguments(parser)
        else:
            apply.add_common_arguments(parser)

    def run(self, args: argparse.Namespace) -> int:
        given = {each.variable: getattr(args, each.variable) for each in self.arguments}
        variables = {name: value for name, value in given.items() if value is not None}
        return apply.play(self.playbook, args, variables, asks=self.changes_hosts and not args.yes)


def _positional(variable: str, metavar: str, summary: str, **more: object) -> list[Argument]:
    return [Argument(variable, None, {"metavar": metavar, "help": summary, **more})]


_OF_A_REBOOT = [
    Argument(
        "ray_reboot_if_required",
        "--if-required",
        {"action": "store_const", "const": True, "help": "only the hosts that ask for one"},
    ),
    Argument(
        "ray_reboot_seconds",
        "--seconds",
        {"type": int, "metavar": "N", "help": "how long a host may take to return (default: 600)"},
    ),
]

VERBS = [
    Verb("restart", "Deploy, and drain and restart every node in the run."),
    Verb("stop", "Drain and stop the cluster, until the next deploy or boot."),
    Verb("reboot", "Reboot the workers in batches, and then the heads.", _OF_A_REBOOT),
    Verb(
        "move_head",
        "Hand the lead to another head.",
        _positional("ray_leader", "HOST", "the head that is to lead"),
    ),
    Verb("rotate_secrets", "Deploy with a new token, authority and certificates."),
    Verb(
        "remove_workers",
        "Drain and clean some workers.",
        _positional("ray_remove", "HOST", "a worker that is still in the inventory", nargs="+"),
    ),
    Verb(
        "uninstall",
        "Remove Ray and all that rayfleet made, logs and state too.",
        _positional("ray_confirm", "CLUSTER", "the cluster's name, to confirm"),
    ),
    Verb(
        "backup",
        "Write what only the heads have to an archive.",
        _positional("ray_backup", "FILE", "the archive"),
        changes_hosts=False,
    ),
    Verb(
        "restore",
        "Put a backup's files on the heads.",
        _positional("ray_backup", "FILE", "the archive"),
    ),
    Verb(
        "collect_logs",
        "Write every host's logs to one archive.",
        _positional("ray_logs_dir", "DIR", "where it goes (default: here)", nargs="?"),
        changes_hosts=False,
    ),
    Verb(
        "monitoring",
        "Write a configuration for Prometheus and Grafana.",
        _positional("ray_monitoring_dir", "DIR", "default: ray-monitoring", nargs="?"),
        changes_hosts=False,
    ),
]
