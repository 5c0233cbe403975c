"""Where replicas start and stop. The scheduler is Serve's own, and Ray is played."""

from collections import Counter
from types import SimpleNamespace

import pytest

from rayfleet._host.apps import spreading
from rayfleet._host.failover import placing
from rayfleet._host.packages import choosing, pinning
from rayfleet._host.wire.editions import KEY

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Serve's, as it is imported


class Cluster:
    """A leader with its two nodes, and two workers. The controller's cache of nodes reads this."""

    def __init__(self, serve):
        from ray.serve._private.common import DeploymentID

        self.labels = {host: {"rayfleet/host": host} for host in ("h1", "w1", "w2")}
        self.labels["(head)"] = {"rayfleet/head": "true"}
        self.free = {"h1": {"CPU": 1}, "w1": {"CPU": 8}, "w2": {"CPU": 8, "GPU": 1}, "(head)": {}}
        self.get_active_node_ids = self.free.keys
        self.get_available_resources_per_node = self.free.copy
        self.get_node_labels = lambda node: self.labels.get(node, {})
        self.serve, self.deployment, self.nodes = serve, DeploymentID("Model", "shop"), {}
        self.scheduler = serve.DeploymentScheduler(self, "(head)", lambda request: "a group")
        self.scheduler.on_deployment_created(self.deployment, None)

    def start(self, count, resources=None, options=None, **more):
        """The node that each new replica is meant for, or None if Ray is to choose."""
        from ray.serve._private.common import ReplicaID

        def actor(scheduling_strategy, name, **given):
            assert getattr(scheduling_strategy, "soft", True)
            is_heeded = resources or given.get("resources")  # Ray ignores the others' wishes
            self.nodes[name] = getattr(scheduling_strategy, "node_id", None) if is_heeded else None
            return SimpleNamespace(remote=lambda: None)

        names = [ReplicaID(str(len(self.nodes) + n), self.deployment) for n in range(count)]
        requests = [
            self.serve.ReplicaSchedulingRequest(
                name,
                SimpleNamespace(options=actor),
                resources or {},
                {"name": name, **(options or {})},
                (),
                lambda *_, **__: None,
                **more,
            )
            for name in names
        ]
        self.scheduler.schedule({self.deployment: requests}, {})
        return [self.nodes[name] for name in names]

    def let_them_run(self):
        for replica, node in self.nodes.items():
            self.scheduler.on_replica_running(replica, node)

    def left_after_stopping(self, count):
        request = self.serve.DeploymentDownscaleRequest(self.deployment, count)
        stopped = self.scheduler.schedule({}, {self.deployment: request})[self.deployment]
        return [node for replica, node in self.nodes.items() if replica not in stopped]


@pytest.fixture
def cluster(monkeypatch):
    from ray.serve._private import deployment_scheduler as serve

    monkeypatch.setattr(serve, "DeploymentScheduler", type("Own", (serve.DeploymentScheduler,), {}))
    monkeypatch.setattr(serve, "NodeAffinitySchedulingStrategy", SimpleNamespace)
    monkeypatch.setattr(choosing, "resolve", lambda name: f"{name}@aa")
    spreading.extend_scheduler(serve)
    return Cluster(serve)


def test_the_prefix_of_resources_that_every_node_has_is_rays():
    from ray._raylet import IMPLICIT_RESOURCE_PREFIX

    assert placing.IMPLICIT == IMPLICIT_RESOURCE_PREFIX


def test_each_host_gets_one_before_any_gets_two(cluster):
    assert sorted(cluster.start(3)) == ["h1", "w1", "w2"]
    cluster.let_them_run()
    assert Counter(cluster.start(6)) == {"h1": 2, "w1": 2, "w2": 2}


def test_a_lost_replica_is_replaced_on_a_host_that_has_none(cluster):
    cluster.start(2)
    cluster.let_them_run()
    (lost, its_node), (_, other_node) = cluster.nodes.items()
    cluster.scheduler.on_replica_stopping(lost)
    del cluster.free[its_node]
    assert {*cluster.start(1)} == {"h1", "w1", "w2"} - {its_node, other_node}


def test_only_nodes_with_room_and_the_labels_and_the_environment_count(cluster, monkeypatch):
    assert {*cluster.start(4, {"CPU": 2})} == {"w1", "w2"}
    assert {*cluster.start(2, options={"label_selector": {"rayfleet/host": "w1"}})} == {"w1"}
    monkeypatch.setattr(pinning, "_offering", lambda name, _: "w2")
    assert {*cluster.start(2, options={"runtime_env": {KEY: "ml"}})} == {"w2"}


def test_ray_chooses_where_no_node_has_room_and_for_a_placement_group(cluster):
    assert cluster.start(1, {"GPU": 2}) == [None]
    assert cluster.start(1, placement_group_bundles=[{"CPU": 1}]) == [None]


@pytest.mark.parametrize(("stopping", "hosts"), [(2, 2), (4, 2), (5, 1), (6, 0)])
def test_scaling_down_leaves_two_hosts_while_it_leaves_two_replicas(cluster, stopping, hosts):
    cluster.start(6)
    cluster.let_them_run()
    left = cluster.left_after_stopping(stopping)
    assert (len(left), len({*left})) == (6 - stopping, hosts)
