"""The decisions of the head service and the forwarder, against a fake clock and peers."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock, create_autospec

import pytest

from rayfleet._host.failover import beacon, head_process, head_service, placing, stranded_jobs
from rayfleet._host.failover.forwarder import Following, Forwarder
from rayfleet._host.failover.head_process import HeadProcess
from rayfleet._host.failover.store import Standing, Store
from rayfleet._host.failover.valkey import StoreError
from rayfleet._host.in_ray import gcs
from rayfleet._host.in_ray.work import JOB_ACTOR, JOB_INFO
from rayfleet._host.node.raystart import Gcs, NodeLostError
from rayfleet._host.system import disk
from rayfleet._host.wire import layout
from rayfleet._host.wire.heads import Beacon, Copy, Heads
from tests.unit.loopback.ports import free_port

PRIMARY = Standing(Copy(), is_primary=True, heads_in_step=2, has_begun=True)
STANDBY = Standing(Copy(), follows="b", is_in_step=True)
LONELY = replace(PRIMARY, heads_in_step=1)


class Scene:
    def __init__(self):
        self.now, self.objection, self.behind = 0, "", ""
        self.store = create_autospec(Store, instance=True)
        self.head = create_autospec(HeadProcess, instance=True)
        self.start = Mock(return_value=self.head)
        fitness = Mock(objection=lambda: self.objection, behind=lambda: self.behind)
        self.service = head_service.HeadService(self.store, self.start, fitness, lambda: self.now)

    def beat(self, standing, head="leader"):
        self.store.standing.side_effect = [standing]
        self.head.state.return_value = head
        return self.service.beat(majority=2)


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "ROOT", tmp_path)
    disk.at(layout.WATCH_NOTE).parent.mkdir(parents=True)
    disk.at(layout.WATCH_NOTE).touch()
    return Scene()


@pytest.mark.parametrize(
    ("standing", "state", "why"),
    [
        (STANDBY, "standby", ""),
        (Standing(Copy()), "waiting", "its store is not in step with a primary"),
        (LONELY, "waiting", "its store has 1 of the 2 heads that make a majority"),
        (replace(PRIMARY, has_begun=False), "waiting", "its store is about to begin its term"),
        (StoreError("refused"), "waiting", "ray-store.service does not answer: refused"),
    ],
)
def test_no_head_starts_but_on_a_primary_with_a_majority(scene, standing, state, why):
    assert scene.beat(standing) == Beacon(state, why)
    scene.start.assert_not_called()


def test_the_head_starts_once_and_the_beacon_follows_it(scene):
    states = ["starting", "starting", "open", "leader"]
    assert [scene.beat(PRIMARY, head) for head in states] == list(map(Beacon, states))
    scene.start.assert_called_once()


@pytest.mark.parametrize("standing", [STANDBY, LONELY, StoreError("timed out")])
def test_the_head_ends_as_soon_as_its_store_is_no_such_primary(scene, standing):
    scene.beat(PRIMARY)
    with pytest.raises(NodeLostError):
        scene.beat(standing)


def test_a_start_has_a_deadline_and_a_leader_has_none(scene):
    scene.beat(PRIMARY)
    scene.now += head_service.TO_START + 1
    assert scene.beat(PRIMARY).state == "leader"
    with pytest.raises(NodeLostError, match="has not started"):
        scene.beat(PRIMARY, "open")


def test_an_objection_keeps_the_head_from_starting_but_ends_none(scene):
    scene.objection = "its disk is full"
    assert scene.beat(STANDBY) == Beacon("standby", scene.objection, can_lead=False)
    assert scene.beat(PRIMARY) == Beacon("waiting", scene.objection, can_lead=False)
    scene.start.assert_not_called()
    scene.objection = ""
    scene.beat(PRIMARY)
    scene.objection = "its disk is full"
    assert scene.beat(PRIMARY) == Beacon("leader")


def test_a_head_that_is_behind_is_ready_but_leads_only_if_no_other_takes_over(scene):
    scene.behind = "it missed a run"
    assert scene.beat(STANDBY).is_ready
    assert scene.beat(PRIMARY) == Beacon("waiting", scene.behind, behind=scene.behind)
    scene.now += head_service.MAKING_WAY
    assert scene.beat(PRIMARY) == Beacon("starting")


@pytest.mark.parametrize(
    ("said", "is_open", "culprit"),
    [("leader", False, "b"), ("leader", True, None), ("starting", False, None)],
)
def test_a_standby_tells_when_it_cannot_reach_the_gcs(scene, monkeypatch, said, is_open, culprit):
    monkeypatch.setattr(beacon, "hear", lambda *_: Beacon(said))
    monkeypatch.setattr(Gcs, "is_listening", lambda _: is_open)
    scene.store.standing.return_value = STANDBY
    assert head_service.shut_out_by(Mock(ports={"beacon": 1, "gcs": 2}), scene.store) == culprit


def test_a_full_disk_is_an_objection(scene, monkeypatch):
    monkeypatch.setattr(disk, "free_bytes", lambda _: 4096)
    assert head_service.Fitness().objection() == f"the disk of {layout.HEAD_TEMP} is full"


def test_a_standby_is_not_ready_without_its_watch_or_against_its_word(scene):
    disk.at(layout.WATCH_NOTE).write_text("ray-sentinel.service does not answer")
    assert scene.beat(STANDBY).why == "ray-sentinel.service does not answer"
    disk.remove(layout.WATCH_NOTE)
    assert scene.beat(STANDBY).why == "ray-store-watch.service does not run"


def test_a_beacon_with_fewer_or_more_fields_is_understood():
    assert beacon.parse('{"state": "leader", "why": "", "later": 1}') == Beacon("leader")


def test_the_raylet_is_hidden_from_drivers():
    assert head_process.hidden_from_drivers(["raylet", "--node_id=a"]) == ["raylet", "-node_id=a"]


@pytest.mark.parametrize(
    ("options", "is_kept_off"),
    [
        ({"num_cpus": 0}, True),
        ({"num_cpus": 0, "memory": 0, "label_selector": {}, "scheduling_strategy": "SPREAD"}, True),
        ({"num_cpus": 0, "resources": {f"{placing.IMPLICIT}shop:Model": 1}}, True),
        ({"num_cpus": 1}, False),
        ({"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}}, False),
        ({"num_cpus": 0, "label_selector": {"ray.io/node-id": "ab"}}, False),
        ({"num_cpus": 0, "scheduling_strategy": object()}, False),
    ],
)
def test_an_actor_that_asks_for_nothing_avoids_the_heads_own_node(scene, options, is_kept_off):
    assert placing.off_the_head(options) == {}  # with one head
    disk.at(layout.ETC).mkdir(parents=True)
    disk.at(layout.HEADS).touch()
    selector = {"label_selector": {"rayfleet/head": "!true"}}
    assert placing.off_the_head(options) == (selector if is_kept_off else {})


def test_only_a_pending_job_of_the_last_leader_with_no_actor_is_failed(monkeypatch):
    jobs = {
        "stranded": {"status": "PENDING", "start_time": 1000},
        "waiting": {"status": "PENDING", "start_time": 1000},
        "new": {"status": "PENDING", "start_time": 3000},
        "running": {"status": "RUNNING", "start_time": 1000},
    }
    monkeypatch.setattr(gcs, "stored", lambda *_: jobs)
    monkeypatch.setattr(gcs, "actors", lambda *_: [SimpleNamespace(name=f"{JOB_ACTOR}waiting")])
    client = Mock()
    assert stranded_jobs.fail_stranded(client, None, led_since=2)
    ((key, record, *_),) = (call.args for call in client.internal_kv_put.call_args_list)
    assert (key.decode(), json.loads(record)["status"]) == (f"{JOB_INFO}stranded", "FAILED")


def test_the_versions_to_keep_are_those_of_the_environments(scene):
    for name in ("ray2.61.0-python3.11.2-ab", "ray2.62.0rc1-python3.12.1-cd", "other"):
        disk.at(f"{layout.ENVS}/{name}").mkdir(parents=True)
    assert head_process.installed_versions() == {"2.61.0", "2.62.0rc1"}


@pytest.mark.parametrize(
    ("words", "leader"),
    [
        ([(0, "b", False)], None),
        ([(0, "a", True), (60, "b", False)], "a"),
        ([(0, "a", True), (1, "a", False)], None),
        ([(0, "a", True), (1, "a", False), (1, "b", True)], "b"),
        ([(0, "a", True), (2, "b", True)], "a"),
        ([(0, "a", True), (2, "a", True), (4, "b", True)], "a"),
        ([(0, "a", True), (3, "b", True)], "b"),
        ([(0, "a", True), (3, "b", True), (4, "a", True), (4, "a", False)], "b"),
    ],
)
def test_the_forwarder_leaves_a_leader_only_on_its_word_or_for_a_fresher_one(words, leader):
    clock = Mock()
    following = Following(clock)
    for clock.return_value, address, leads in words:
        before = following.leader
        assert following.hear(address, leads=leads) == (following.leader != before)
    assert following.leader == leader


async def _forwarded(ports, states):
    """Two heads on loopback, whose GCS says its address. Returns what one client sees."""

    async def tell(_, writer):
        while True:
            state = states[writer.get_extra_info("sockname")[0]]
            writer.write(json.dumps({"state": state}).encode() + b"\n")
            await asyncio.sleep(0.05)

    async def greet(reader, writer):
        writer.write(f"{writer.get_extra_info('sockname')[0]}\n".encode())
        await reader.read()

    async def connect():
        while True:
            with suppress(OSError):
                reader, writer = await asyncio.open_connection(layout.FORWARDER, ports["forwarder"])
                if line := await reader.readline():
                    return line.decode().strip(), reader, writer
            await asyncio.sleep(0.05)

    for port, handle in (("beacon", tell), ("gcs", greet)):
        await asyncio.start_server(handle, list(states), ports[port])
    heads = Heads({address: address for address in states}, 2, ports, None, "9")
    forwarder = asyncio.create_task(Forwarder("127.0.0.9", heads).run())
    first, reader, _writer = await connect()
    states.update(zip(states, ("standby", "open"), strict=True))
    with suppress(ConnectionError):
        assert await reader.read() == b""
    second, *_ = await connect()
    forwarder.cancel()
    return first, second


def test_the_forwarder_cuts_its_connections_and_follows_a_new_leader(scene):
    states = {"127.0.0.3": "leader", "127.0.0.4": "standby"}
    ports = {name: free_port() for name in ("beacon", "gcs", "forwarder")}
    assert asyncio.run(asyncio.wait_for(_forwarded(ports, states), 60)) == tuple(states)
