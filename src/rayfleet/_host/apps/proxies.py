"""Moves Serve's proxies while its apps keep running.

Serve has no call for that, so this reaches into its controller. A controller that restarts has
the address that Serve was started with again.
"""

from __future__ import annotations

from typing import Any

from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call

_SECONDS = 60


@frozen
class MoveProxies(Call[None]):
    host: str
    port: int

    def run(self) -> None:
        import ray
        from ray.job_config import JobConfig

        # These run in Serve's actors, which cannot import this package, so they are sent whole.
        def set_address(controller: Any, host: str, port: int) -> None:
            options = controller.proxy_state_manager.get_config()
            options.host, options.port = host, port

        def address_of(proxy: Any) -> tuple[str, int]:
            return proxy._http_options.host, proxy._http_options.port

        def replace_proxy(controller: Any, node: str) -> None:
            from ray.serve.schema import ProxyStatus

            if state := controller.proxy_state_manager._proxy_states.get(node):
                state._set_status(ProxyStatus.UNHEALTHY)

        def ask(actor: Any, *function_and_arguments: Any) -> Any:
            return ray.get(actor.__ray_call__.remote(*function_and_arguments), timeout=_SECONDS)

        ray.init(namespace="serve", job_config=JobConfig(metadata={layout.APP_MARK: "(proxies)"}))
        controller = ray.get_actor("SERVE_CONTROLLER_ACTOR")
        ask(controller, set_address, self.host, self.port)
        for node, proxy in ray.get(controller.get_proxies.remote(), timeout=_SECONDS).items():
            try:
                is_in_place = ask(proxy, address_of) == (self.host, self.port)
            except ray.exceptions.RayError:
                is_in_place = False
            if not is_in_place:
                ask(controller, replace_proxy, node)
        ray.shutdown()
