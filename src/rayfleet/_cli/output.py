"""Printing a report, or writing it to a file."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from rayfleet._findings import Code, Finding, RefusalError, Status
from rayfleet._render import render, write_atomically
from rayfleet._report import Report


def add(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    parser.add_argument("--format", choices=formats, default="table", help="default: table")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write atomically to FILE"
    )


def emit(report: Report, args: argparse.Namespace) -> Status:
    write(render(report, args.format, None if args.output else sys.stdout), args)
    return report.status


def write(text: str, args: argparse.Namespace) -> None:
    if not args.output:
        print(text, end="", flush=True)
        return
    try:
        write_atomically(args.output, text)
    except OSError as error:
        message, hint = f"cannot write {args.output}: {error.strerror}", "Name another file."
        raise RefusalError(Finding(Code.VALUE_INVALID, None, message, hint)) from None
