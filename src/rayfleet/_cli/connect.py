"""Run a shell or a command in which the dashboard and `ray job submit` reach the cluster."""

import argparse
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rayfleet import _layout as layout
from rayfleet._cli import ansible_flags
from rayfleet._findings import Code, Finding, RefusalError

_USUAL_PORT = 8265
_USUAL_CLIENT_PORT = 10001
_MARK = "rayfleet-token:"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, help=f"the local port (default: {_USUAL_PORT} if free)")
    parser.add_argument("command", nargs="*", help="after --; by default, your shell")
    ansible_flags.add(parser)


def run(args: argparse.Namespace) -> int:
    head = ansible_flags.run("_connect", args, {})
    port = args.port or _free_port(_USUAL_PORT)
    forwards = {port: head["dashboard"]}
    client = {}
    if head["client"]:
        forwards[local := _free_port(_USUAL_CLIENT_PORT)] = head["client"]
        client = {"RAY_CLIENT_ADDRESS": f"ray://127.0.0.1:{local}"}
    url = f"http://127.0.0.1:{port}"
    with _tunnel(head, forwards) as token:
        env = os.environ | {
            **client,
            "RAY_ADDRESS": url,
            "RAY_API_SERVER_ADDRESS": url,
            "RAY_AUTH_MODE": "token" if head["auth"] else "disabled",
            "RAY_AUTH_TOKEN": token,
            "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"])),
            # Last, for the `ray` that the [ray] extra puts beside us.
            "PATH": os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)]),
        }
        if not args.command:
            print(f"Dashboard: {url} (its token is in $RAY_AUTH_TOKEN). Exit to disconnect.")
        return _run_inside(args.command or [os.environ.get("SHELL", "sh")], env)


def _free_port(usual: int) -> int:
    with socket.socket() as listener:
        try:
            listener.bind(("127.0.0.1", usual))
        except OSError:
            listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


@contextmanager
def _tunnel(head: Mapping[str, Any], forwards: Mapping[int, str]) -> Iterator[str]:
    """Yields the token, read as the SSH user. The far end lives as long as our end of its input."""
    program, *options = head["ssh"]
    forward = (
        "-oExitOnForwardFailure=yes",
        "-T",
        *(f"-L127.0.0.1:{port}:{to}" for port, to in forwards.items()),
    )
    read = f"cat {layout.TOKEN}" if head["auth"] else "true"
    remote = f"sh -c 'trap \"\" INT; t=$({read}) && echo {_MARK}$t && exec cat'"
    with subprocess.Popen(
        [program, *forward, *options, remote],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # Ctrl-C is for the command inside, and must not cut its connection.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
    ) as ssh:
        try:
            line = next((line for line in ssh.stdout or () if _MARK in line), None)
            if line is None:
                message = "the tunnel could not be opened; ssh has said why"
                hint = "Check SSH, the local port, and that the SSH user is in ray_users."
                raise RefusalError(Finding(Code.HEAD_UNREACHABLE, head["head"], message, hint))
            yield line.partition(_MARK)[2].strip()
        finally:
            ssh.terminate()


def _run_inside(command: list[str], env: Mapping[str, str]) -> int:
    signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = subprocess.run(command, env=env).returncode
    except OSError as error:
        hint = "For the `ray` command, install rayfleet with its [ray] extra."
        message = f"cannot run {command[0]}: {error.strerror}"
        raise RefusalError(Finding(Code.VALUE_INVALID, None, message, hint)) from None
    return status if status >= 0 else 128 - status
