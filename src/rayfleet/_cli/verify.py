"""Compare the live cluster with the inventory, and say what is wrong and why."""

import argparse

from rayfleet._api import report_of
from rayfleet._cli import ansible_flags, output
from rayfleet._render import FORMATS


def _seconds(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    output.add(parser, FORMATS)
    parser.add_argument(
        "--wait", type=_seconds, default=0, metavar="SECONDS", help="poll until the cluster matches"
    )
    parser.add_argument(
        "--probe", action="store_true", help="run a task on every node, and fetch an object from it"
    )
    parser.add_argument("--strict", action="store_true", help="fail when work is waiting")
    ansible_flags.add(parser)


def run(args: argparse.Namespace) -> int:
    options = {"wait": args.wait, "probe": args.probe, "strict": args.strict}
    report = report_of("verify", args.ansible, options, ansible_flags.ask_passwords(args))
    return output.emit(report, args)
