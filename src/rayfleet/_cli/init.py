"""Write a new inventory: a starter, or one converted from a `ray up` file."""

import argparse
import shlex
from pathlib import Path

from rayfleet._findings import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="becomes the inventory")
    parser.add_argument(
        "--from", dest="source", type=Path, metavar="FILE", help="a `ray up` file to convert"
    )


def run(args: argparse.Namespace) -> int:
    from rayfleet._init import initialise  # no other command needs the converter

    outcome = initialise(args.folder, args.source)
    for path in outcome.written:
        print(f"wrote {path}")
    if outcome.not_carried:
        print("\nNot carried over:", *outcome.not_carried, sep="\n  - ")
    folder = shlex.quote(str(args.folder))
    print(
        f"\n{'Read it' if args.source else 'Put your hosts in it'}, then:",
        f"rayfleet check -i {folder}",
        f"ansible-playbook rayfleet.cluster.site -i {folder}",
        sep="\n  ",
    )
    return Status.OK
