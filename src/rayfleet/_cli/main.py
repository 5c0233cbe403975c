"""The entry points `rayfleet` and `ray-verify`."""

import argparse
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import Protocol

from rayfleet._cli import verify
from rayfleet._findings import RefusalError, Status


class Command(Protocol):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...
    def run(self, args: argparse.Namespace) -> int: ...


_EXIT_CODES = "exit codes: 0 all is well, 1 drift, 2 bad input or usage, 3 could not check"


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow to import

        print(f"rayfleet {version('rayfleet')}")
        parser.exit()


def _describe(parser: argparse.ArgumentParser, command: Command, summary: str | None) -> None:
    parser.description, parser.epilog = summary, _EXIT_CODES
    parser.set_defaults(run=command.run)
    command.add_arguments(parser)


def _commands() -> list[tuple[str, Command, str | None]]:
    """Each with its name and summary. They are imported here, since `ray-verify` needs one."""
    from rayfleet._cli import (
        apply,
        bundle,
        check,
        completion,
        connect,
        history,
        init,
        jobs,
        logs,
        plan,
        trust,
    )
    from rayfleet._cli.verbs import VERBS

    modules: dict[str, Command] = {
        "init": init,
        "check": check,
        "plan": plan,
        "apply": apply,
        "verify": verify,
        "history": history,
        "jobs": jobs,
        "logs": logs,
        "bundle": bundle,
        "connect": connect,
        "trust": trust,
    }
    return [
        *((name, module, module.__doc__) for name, module in modules.items()),
        *((verb.playbook.replace("_", "-"), verb, verb.summary) for verb in VERBS),
        ("completion", completion, completion.__doc__),
    ]


def rayfleet(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("rayfleet", description="Run Ray on your own machines.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command, summary in _commands():
        _describe(commands.add_parser(name, help=summary), command, summary)
    parser.set_defaults(whole_parser=parser)
    return _run(parser, argv)


def ray_verify(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("ray-verify")
    _describe(parser, verify, verify.__doc__)
    return _run(parser, argv)


def _run(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    args = parser.parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in (signal.SIGTERM, signal.SIGHUP):  # unwind, so that private files are removed
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        return int(args.run(args))
    except RefusalError as refusal:
        print(refusal, file=sys.stderr)
        return max(finding.code.status for finding in refusal.findings)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception:  # left to Python this would be exit code 1, which means drift
        traceback.print_exc()
        return Status.COULD_NOT_CHECK
