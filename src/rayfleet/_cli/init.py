"""Write a new inventory: a starter, or one converted from a `ray up` file."""

import argparse
import os
import shlex
import stat
from collections.abc import Iterator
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
    first = "Read it" if args.source else "Put your hosts in it"
    print(f"\n{first}, then:", *_next_commands(args.folder), sep="\n  ")
    return Status.OK


def _next_commands(folder: Path) -> Iterator[str]:
    """They run in the folder, since that is where Ansible looks for ansible.cfg."""
    if not folder.samefile("."):
        yield shlex.join(["cd", f"./{folder}" if str(folder).startswith("-") else str(folder)])
    # Ansible prefers this variable, and trusts no folder that everyone may write to.
    if "ANSIBLE_CONFIG" in os.environ or folder.stat().st_mode & stat.S_IWOTH:
        yield 'export ANSIBLE_CONFIG="$PWD/ansible.cfg"'
    yield "rayfleet check -i ."
    yield "rayfleet apply -i ."
