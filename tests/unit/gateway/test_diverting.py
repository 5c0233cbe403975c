"""Leading callers away from the leader. The proxies' routers are Serve's own, and Ray is played."""

from types import SimpleNamespace

import pytest
import ray

from rayfleet._host.gateway import diverting
from rayfleet._host.system import programs

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Serve's, as it is imported


class Proxy:
    def __init__(self):
        from ray.serve._private.proxy_router import ProxyRouter

        router = ProxyRouter(get_handle=None)
        router._route_table_populated = True
        self.http_proxy = SimpleNamespace(proxy_router=router, _ongoing_requests=0)
        self.__ray_call__ = SimpleNamespace(remote=lambda function, *more: function(self, *more))

    @property
    def is_healthy(self):
        return self.http_proxy.proxy_router.ready_for_traffic(True)[0]


@pytest.fixture
def proxies(monkeypatch):
    addresses = {"(head)": "192.0.2.10", "h1": "192.0.2.10", "h2": "192.0.2.11"}
    proxies = {node: Proxy() for node in addresses}
    controller = SimpleNamespace(get_proxies=SimpleNamespace(remote=lambda: proxies))
    played = {
        "init": lambda **_: None,
        "shutdown": lambda: None,
        "get_actor": lambda _: controller,
        "get": lambda answer, timeout: answer,
        "nodes": lambda: [{"NodeID": n, "NodeManagerAddress": ip} for n, ip in addresses.items()],
    }
    for name, stand_in in played.items():
        monkeypatch.setattr(ray, name, stand_in)
    return proxies


@pytest.mark.parametrize(
    ("check_seconds", "busy_until", "returns_at"), [(1, 0, 4), (1, 9, 9), (1, 100, 19), (10, 0, 13)]
)
def test_the_leaders_proxies_get_time_to_finish_and_recover_by_themselves(
    proxies, monkeypatch, check_seconds, busy_until, returns_at
):
    def sleep(seconds):
        clock.now += seconds
        proxies["(head)"].http_proxy._ongoing_requests = int(clock.now < busy_until)

    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now, sleep=sleep)
    monkeypatch.setattr(diverting, "time", clock)
    diverting.Divert("192.0.2.10", check_seconds).run()
    assert clock.now == pytest.approx(returns_at, abs=0.3)
    assert [node for node, proxy in proxies.items() if proxy.is_healthy] == ["h2"]
    sleep(40)
    assert all(proxy.is_healthy for proxy in proxies.values())


def test_a_failure_to_lead_them_away_does_not_hold_up_the_handover(monkeypatch):
    def fail(*_, **__):
        raise programs.HostError("Traceback\nValueError: Serve does not run")

    monkeypatch.setattr(programs, "run_under", fail)
    assert diverting.DivertCallers("192.0.2.10", 1).run(None).text.endswith("Serve does not run")
