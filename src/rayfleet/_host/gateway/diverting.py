"""Has the gateways stop using the leader's proxies, before it hands over.

One of those ends with the lead, and Serve never drains that one. It has no call for that, so
this reaches into the proxies. They go on answering, but fail their health check for a while.
"""

from __future__ import annotations

import time
from typing import Any

from rayfleet._host.frozen import frozen
from rayfleet._host.system import programs
from rayfleet._host.system.ledger import Ledger
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Action, Call, Remark

_TO_NOTICE, _TO_FINISH, _TO_HAND_OVER = 3, 15, 21  # seconds


@frozen
class DivertCallers(Action):
    """If this fails, the handover is still made, and cuts only the requests that are under way."""

    address: str
    check_seconds: int
    """The time between two health checks by a gateway."""

    def run(self, ledger: Ledger) -> Remark | None:
        options = {"env": programs.CLEAN_ENVIRONMENT, "umask": 0o007, **programs.AS_SERVICE}
        python = f"{layout.CURRENT}/bin/python"
        divert = Divert(self.address, self.check_seconds)
        try:
            programs.run_under(python, divert, timeout=60 + self.check_seconds, **options)
        except programs.HostError as error:
            cause = str(error).strip().splitlines()[-1]
            return Remark(f"callers could not be led away from the leader's proxies: {cause}")
        return None


@frozen
class Divert(Call[None]):
    """Runs under the cluster's Python. Returns once the proxies at this address are idle."""

    address: str
    check_seconds: int

    def run(self) -> None:
        import ray
        from ray.job_config import JobConfig

        # These run in the proxies, which cannot import this package, so they are sent whole.
        def look_unwell(proxy: Any, seconds: float) -> None:
            router, end = proxy.http_proxy.proxy_router, time.monotonic() + seconds

            def ready_for_traffic(is_head: bool) -> Any:
                if time.monotonic() < end:
                    return False, "This host is handing over the lead."
                return type(router).ready_for_traffic(router, is_head)

            router.ready_for_traffic = ready_for_traffic

        def requests_under_way(proxy: Any) -> Any:
            return proxy.http_proxy._ongoing_requests

        def ask_all(*function_and_arguments: Any) -> Any:
            calls = [proxy.__ray_call__.remote(*function_and_arguments) for proxy in proxies]
            return ray.get(calls, timeout=_TO_FINISH)

        ray.init(namespace="serve", job_config=JobConfig(metadata={layout.APP_MARK: "(proxies)"}))
        controller = ray.get_actor("SERVE_CONTROLLER_ACTOR")
        by_node = ray.get(controller.get_proxies.remote(), timeout=_TO_FINISH)
        here = {
            node["NodeID"] for node in ray.nodes() if node["NodeManagerAddress"] == self.address
        }
        proxies = [proxy for node, proxy in by_node.items() if node in here]
        to_notice = self.check_seconds + _TO_NOTICE
        ask_all(look_unwell, to_notice + _TO_FINISH + _TO_HAND_OVER)
        time.sleep(to_notice)
        deadline = time.monotonic() + _TO_FINISH
        while any(ask_all(requests_under_way)) and time.monotonic() < deadline:
            time.sleep(0.2)
        ray.shutdown()
