"""The model's machines at loopback addresses, each with the real daemon as a process."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.simulation import bare_host
from rayfleet._features.files import feeding
from rayfleet._host.files import actions
from rayfleet._host.wire import layout
from rayfleet._observe import preflight
from tests.unit.loopback.ports import free_port
from tests.unit.model.machine import Machine
from tests.unit.model.site import Site

DAEMON = Path(__file__).with_name("daemon.py")


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.05)
    return result


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    resolve = socket.getaddrinfo

    def checked(host, *arguments, **options):
        if not str(host).startswith("127."):
            pytest.fail(f"{host} is not on loopback")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", checked)


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    (folder / "deep/er").mkdir(parents=True)
    (folder / "weights").write_bytes(bytes(range(256)) * 12_000)
    (folder / "deep/er/notes.txt").write_text("first")
    (folder / "empty").touch()
    return folder


@pytest.fixture
def daemons(monkeypatch):
    """By host. Each starts and stops as the model's unit does."""
    running = {}
    start, stop, power_off = Machine._start, Machine._stop, Machine.power_off

    def end(machine):
        if process := running.pop(machine.name, None):
            process.kill()
            process.wait()
            machine.remove(layout.FILES_STATUS)

    def starting(machine, units):
        start(machine, units := list(units))
        if layout.FILES_SERVICE in units:
            end(machine)
            machine.at(layout.FILES_STATUS).parent.mkdir(exist_ok=True)
            running[machine.name] = subprocess.Popen([sys.executable, DAEMON, machine.root])

    def stopping(machine, units):
        stop(machine, units)
        if layout.FILES_SERVICE not in machine.active:
            end(machine)

    monkeypatch.setattr(Machine, "_start", starting)
    monkeypatch.setattr(Machine, "_stop", stopping)
    monkeypatch.setattr(Machine, "power_off", lambda machine: (power_off(machine), end(machine)))
    yield running
    for process in running.values():
        process.kill()
        process.wait()


@pytest.fixture
def site(tmp_path, source, daemons, monkeypatch):
    """Its workers are to have the source as `data`. `sent` lists the sizes of the pieces."""
    site, real_check = Site(tmp_path), preflight.check_placement
    monkeypatch.setattr(
        preflight, "check_placement", lambda placed, **_: real_check(placed, has_workers=False)
    )
    monkeypatch.setattr(feeding, "SMALLEST_PIECE", 1 << 20)
    monkeypatch.setattr(actions, "PATIENCE", 5)
    for number, machine in enumerate(site.world.machines.values(), start=10):
        machine.address = f"127.0.7.{number}"
        machine.base = bare_host(machine.name, machine.address)
    site.shared = {"ray_ports": {"files": free_port()}}
    for name, machine in site.world.machines.items():
        site.variables[name]["ray_node_ip"] = machine.address
        if name != "head":
            site.variables[name]["ray_files"] = {"data": {"source": str(source)}}
    return site
