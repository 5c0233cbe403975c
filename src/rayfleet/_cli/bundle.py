"""Write a checksummed folder from which a controller with no network can deploy."""

import argparse
from pathlib import Path

from rayfleet._cli import ansible_flags
from rayfleet._findings import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--platform",
        action="append",
        default=[],
        help="such as x86_64-glibc2.36-python3.11; may be repeated (default: ask the hosts)",
    )
    ansible_flags.add(parser)


def run(args: argparse.Namespace) -> int:
    folder = args.folder.resolve()
    result = ansible_flags.run("_bundle", args, {"folder": str(folder), "platforms": args.platform})
    print(f"wrote {folder}, for {', '.join(result['platforms'])}")
    print("To deploy from it, set ray_wheelhouse to its path.")
    return Status.OK
