"""Print the logs of an app or of a host's node, wherever they are."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

from rayfleet._cli import ansible_flags
from rayfleet._findings import Status
from rayfleet._render.text import visible


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="APP_OR_HOST", help="where both have it, the app is meant")
    parser.add_argument("--follow", action="store_true", help="go on until Ctrl-C")
    parser.add_argument("-n", "--lines", type=int, default=100, help="of each host (default: 100)")
    ansible_flags.add(parser)


def run(args: argparse.Namespace) -> int:
    lost = []

    def listen(news: Mapping[str, Any]) -> None:
        for line in news.get("lines", ()):
            print(visible(f"{news['host']} | {line}"), flush=True)
        if "lost" in news:
            lost.append(news["host"])
            print(visible(f"{news['host']} cannot be reached: {news['lost']}"), file=sys.stderr)

    args.ansible = ["--forks=100", *args.ansible]  # each host that is followed holds one
    options = {"name": args.name, "follow": args.follow, "lines": max(0, args.lines)}
    ansible_flags.run("_logs", args, options, listen)
    return Status.COULD_NOT_CHECK if lost else Status.OK
