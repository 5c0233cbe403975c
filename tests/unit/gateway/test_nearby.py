"""What a proxy tells of its host's replicas. The proxy is Serve's own, and Ray is played."""

import asyncio
from types import SimpleNamespace

import pytest
import ray

from rayfleet._host.gateway import nearby

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Serve's, as it is imported
HERE, ELSEWHERE = "192.0.2.10", "192.0.2.11"


@pytest.fixture(autouse=True)
def _own_address(monkeypatch):
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: HERE)


def replica(node, address):
    info = SimpleNamespace(node_ip=address)
    return SimpleNamespace(
        replica_id=node, node_id=node, availability_zone=None, _replica_info=info
    )


@pytest.fixture
def proxy():
    from ray.serve._private.common import DeploymentID
    from ray.serve._private.proxy import HTTPProxy
    from ray.serve._private.proxy_router import ProxyRouter

    def handle(router):
        inner = SimpleNamespace(_request_router=router)
        return SimpleNamespace(_router=SimpleNamespace(_asyncio_router=inner))

    def routing_to(*addresses):
        return SimpleNamespace(curr_replicas={a: replica(a, a) for a in addresses})

    module = SimpleNamespace(HTTPProxy=type("Own", (HTTPProxy,), {}))
    nearby.extend_proxy(module)
    proxy = object.__new__(module.HTTPProxy)
    proxy._is_head, proxy._draining_start_time = True, None
    proxy.proxy_router = ProxyRouter(get_handle=None)
    proxy.proxy_router._route_table_populated = True
    routers = {"near": routing_to(ELSEWHERE, HERE), "far": routing_to(ELSEWHERE), "new": None}
    proxy.proxy_router.handles = {DeploymentID("In", app): handle(r) for app, r in routers.items()}
    return proxy


def health(proxy, query):
    from ray.serve._private.proxy_request_response import ASGIProxyRequest

    async def status():
        scope = {"type": "http", "path": "/-/healthz", "query_string": query.encode()}
        info = proxy._get_response_handler_info(ASGIProxyRequest(scope, None, None))
        return [message async for message in info.response_generator][-1].code

    return asyncio.run(status())


def test_a_proxy_is_healthy_for_the_apps_that_its_host_has_a_replica_of(proxy):
    assert [health(proxy, query) for query in ("", "other=far", "nearby=near")] == [200] * 3
    assert [health(proxy, f"nearby={app}") for app in ("far", "new", "unknown")] == [503] * 3


def test_a_proxy_that_drains_is_healthy_for_no_app(proxy):
    proxy._draining_start_time = 1
    assert health(proxy, "nearby=near") == 503


def test_the_proxy_on_the_node_head_prefers_the_replica_on_the_leaders_own_node():
    from ray.serve._private.request_router.request_router import LocalityMixin, LocalityScope

    module = SimpleNamespace(
        LocalityMixin=type("Own", (LocalityMixin,), {}), LocalityScope=LocalityScope
    )
    nearby.extend_routing(module)
    router = module.LocalityMixin("(head)", prefer_local_node_routing=True)
    router._update_colocated_replica_ids_with_replicas(
        [replica("h1", HERE), replica("w1", ELSEWHERE)]
    )
    request = SimpleNamespace(routing_context=SimpleNamespace(tried_same_node=False))
    assert router.apply_locality_routing(request) == {"h1"}
