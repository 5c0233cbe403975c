"""Passing an archive on to the cluster's other hosts, which spares the controller's link."""

from __future__ import annotations

import secrets
import shutil
import socket
import sys
import urllib.request
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any

from . import host, layout
from .ledger import Ledger

_UNIT = "rayfleet-offer.service"
_IDLE_SECONDS = 600  # after which it ends by itself, should the run have been killed
_SERVER = """
import http.server, sys
address, port, idle, folder = sys.argv[1:]
path, *admitted = open(f"{folder}/admitted").read().split()
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != path:
            return self.send_error(404)
        self.send_response(200)
        self.end_headers()
        with open(f"{folder}/archive", "rb") as archive:
            self.connection.sendfile(archive)
class Server(http.server.ThreadingHTTPServer):
    timeout, request_queue_size, daemon_threads, is_idle = int(idle), 1024, False, False
    def verify_request(self, _, client):
        return client[0] in admitted
    def handle_timeout(self):
        self.is_idle = True
with Server((address, int(port)), Handler) as server:
    while not server.is_idle:
        server.handle_request()
"""


class NotPassedOnError(host.HostError):
    """The controller is to send it instead."""


def offer(
    ledger: Ledger, delivery: Mapping[str, Any], address: str, admitted: Sequence[str]
) -> dict[str, Any]:
    """Answers with the URL. With none, the controller sends to each host."""
    withdraw(ledger)
    with suppress(host.HostError, OSError):
        ledger.claim(folder := Path(layout.OFFER))
        folder.mkdir(mode=0o700)
        shutil.move(delivery["path"], folder / "archive")
        shutil.chown(folder / "archive", "root")
        path = f"/{secrets.token_hex(16)}"
        (folder / "admitted").write_text(" ".join([path, *admitted]))
        with socket.create_server((address, 0)) as trial:
            port = trial.getsockname()[1]
        sandbox = ("CapabilityBoundingSet=", "NoNewPrivileges=yes", "ProtectSystem=strict")
        server = (sys.executable, "-I", "-c", _SERVER, address, port, _IDLE_SECONDS, folder)
        options = (f"--unit={_UNIT}", "--collect", *(f"--property={p}" for p in sandbox))
        host.run("systemd-run", *options, *server)
        return {"offer": f"http://{address}:{port}{path}"}
    return {}


def withdraw(ledger: Ledger) -> None:
    host.run("systemctl", "stop", _UNIT, accept=(0, 5))  # 5: there is none
    ledger.remove([layout.OFFER])


def fetch(url: str, target: Path) -> Path:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=10) as source, target.open("wb") as file:
            shutil.copyfileobj(source, file, 1 << 20)
    except (OSError, HTTPException) as error:
        raise NotPassedOnError(str(error)) from None
    return target
