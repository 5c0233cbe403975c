"""The real Caddy on loopback, with the config and the loader that a head has, before mock Rays."""

import asyncio
import json
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import replace
from http.client import HTTPSConnection

from aiohttp import web

from rayfleet._declare.fleet import declare
from rayfleet._declare.node import HostVariables
from rayfleet._features.gateway import caddy
from rayfleet._findings import refuse_errors
from rayfleet._host.gateway import loading
from rayfleet._host.gateway.observing import FindGateway
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.gateway import NEARBY, Gateway
from tests.unit.loopback.ports import free_port

TOKEN = "the-token-of-the-cluster-0123456789"
RIGHTS = {"ann": "view", "bob": "submit", "cat": "apps", "dan": "app:shop", "eve": "app:home"}
ROUTES = {"home": "/", "shop": "/shop", "till": "/shop/till"}


def key_of(name):
    return f"{name}-has+a/key=of.her_own~0123456789"


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.05)
    return result


class Upstream:
    """Answers as Serve's proxy or Ray's dashboard does, with what it was asked."""

    def __init__(self, address, port):
        self.address, self.port = address, port
        self.calls, self.is_draining, self.go_on = [], False, threading.Event()
        self.has_replicas_of = {*ROUTES}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._runner = None
        self.start()

    def _wait_for(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    def start(self):
        async def start():
            app = web.Application(client_max_size=1 << 30)
            app.router.add_route("*", r"/{path:[\s\S]*}", self._answer)
            self._runner = web.AppRunner(app, shutdown_timeout=0.1)
            await self._runner.setup()
            await web.TCPSite(self._runner, self.address, self.port).start()

        self._wait_for(start())

    def stop(self):
        if self._runner:
            self._wait_for(self._runner.cleanup())
            self._runner = None

    def close(self):
        self.go_on.set()
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _answer(self, request):
        if request.path == "/-/healthz":
            lacks_the_app = request.query.get(NEARBY) not in {None, *self.has_replicas_of}
            return web.Response(status=503 if self.is_draining or lacks_the_app else 200)
        if request.headers.get("Upgrade") == "websocket":
            return await self._echo(request)
        body = await request.read()
        self.calls.append((request.method, request.raw_path))
        if request.path.endswith("/events"):
            return await self._stream(request)
        if request.path.endswith("/slow"):
            await asyncio.to_thread(self.go_on.wait, 30)
        if request.query.get("dies") == self.address:
            request.transport.abort()
        said = {"at": self.address, "path": request.raw_path, "bytes": len(body)}
        if request.path == "/api/jobs/" and body:
            return web.json_response({"submission_id": json.loads(body)["submission_id"]})
        self.headers = request.headers
        answer = web.json_response(said)
        answer.set_cookie("given", request.headers.get("Authorization", "nothing"))
        return answer

    async def _stream(self, request):
        stream = web.StreamResponse()
        await stream.prepare(request)
        await stream.write(b"first\n")
        await asyncio.to_thread(self.go_on.wait, 30)
        await stream.write(b"last\n")
        return stream

    async def _echo(self, request):
        await (way := web.WebSocketResponse()).prepare(request)
        async for message in way:
            await way.send_str(message.data)
        return way


class Head:
    """A gateway whose host is a temporary folder, which `disk.ROOT` is."""

    def __init__(self, program, folder, pem):
        self.folder, self.port, self.state_port = folder, free_port(), free_port()
        self.proxies = [Upstream("127.0.0.1", port := free_port()), Upstream("127.0.0.3", port)]
        self.dashboard = Upstream("127.0.0.1", free_port())
        for path, text in ((layout.TOKEN, f"{TOKEN}\n"), (layout.GATEWAY_PEM, pem)):
            self.put(path, text)
        self.put(layout.CADDY_SOCKET, "").unlink()
        self.journal = folder / "journal"
        environment = {"CADDY_ADMIN": f"unix/{disk.at(layout.CADDY_SOCKET)}", "HOME": str(folder)}
        with self.journal.open("w") as journal:
            self.process = subprocess.Popen(
                [program, "run"], env=environment, cwd=folder, stdout=journal, stderr=journal
            )
        until(disk.at(layout.CADDY_SOCKET).exists)
        self.trust = self.put("/trust.pem", FindGateway().run().chain[-1])

    def close(self):
        self.process.kill()
        self.process.wait()
        for upstream in (*self.proxies, self.dashboard):
            upstream.close()

    def put(self, path, text):
        disk.at(path).parent.mkdir(parents=True, exist_ok=True)
        disk.at(path).write_text(text)
        return disk.at(path)

    def write(self, keys=RIGHTS, routes=ROUTES, told=None, **variables):
        """Writes the files as a run would."""
        variables |= {
            "ray_gateway": True,
            "ray_gateway_keys": {n: {"key": key_of(n), "may": may} for n, may in keys.items()},
            "ray_apps": {
                name: {"serve": {"import_path": "main:app", "route_prefix": route}}
                for name, route in routes.items()
            },
        }
        fleet = declare({"ray_head": ["head"]}, lambda name: HostVariables(name, variables))
        refuse_errors(fleet.findings)
        own = ("head", {"head": "127.0.0.1"}, self.port, self.state_port, None)
        self.gateway = replace(
            Gateway(*own, fleet.settings.gateway_rights, 1, True, False), **told or {}
        )
        ports = {"serve_http": self.proxies[0].port, "dashboard": self.dashboard.port}
        hosts = [proxy.address for proxy in self.proxies]
        config = caddy.config(caddy.Site(fleet.settings, self.gateway, ports, hosts))
        for path in (layout.TOKEN, layout.GATEWAY_LOGS, layout.CADDY_SOCKET, layout.STATUS_PAGES):
            config = config.replace(path, str(disk.at(path)))
        for port in (self.port, self.state_port):
            config = config.replace(f'":{port}"', f'"127.0.0.1:{port}"')
        self.put(layout.CADDY_CONFIG, config)
        self.put(layout.GATEWAY, self.gateway.to_json())

    def load(self, *arguments, **more):
        self.write(*arguments, **more)
        assert loading.main([]) == 0

    @property
    def context(self):
        context = ssl.create_default_context(cafile=self.trust)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # as from Python 3.13
        return context

    def open(self, name, path, method="GET", body=None, **headers):
        """Sends the path just as it is written."""
        if name:
            headers["Authorization"] = f"Bearer {key_of(name)}"
        way = HTTPSConnection("127.0.0.1", self.port, timeout=30, context=self.context)
        way.request(method, path, body, {n.replace("_", "-"): v for n, v in headers.items()})
        return way.getresponse()

    def ask(self, *arguments, **more):
        with self.open(*arguments, **more) as answer:
            answer.text = answer.read().decode()
        with suppress(ValueError):
            answer.said = json.loads(answer.text)
        return answer

    def log(self, lines):
        path = disk.at(layout.GATEWAY_LOG)
        until(lambda: path.exists() and path.read_text().count("\n") >= lines)
        return list(map(json.loads, path.read_text().splitlines()))
