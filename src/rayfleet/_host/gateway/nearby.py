"""Lets a gateway send each request to a host that has a replica of its app.

A request that passes from a proxy on one host to a replica on another makes both wait when either
host is lost: the proxy until Ray calls the node dead, and the replica for up to a minute.
`packages.startup` calls each `extend_*` function with the module of Serve's that it wraps.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs

from rayfleet._host.wire.gateway import NEARBY


def extend_proxy(module: Any) -> None:
    """Has `/-/healthz?nearby=APP` fail where the host has no replica that takes APP's requests."""
    answer = module.HTTPProxy._get_health_or_routes_reponse

    @functools.wraps(answer)
    def answer_for_an_app(self: Any, request: Any) -> Any:
        info = answer(self, request)
        apps = parse_qs(request.scope.get("query_string", b"").decode("latin-1")).get(NEARBY)
        if apps and not _has_a_replica_nearby(self.proxy_router, apps[0]):
            text = "This host has no replica of that app."
            return replace(
                info, response_generator=self.health_response(healthy=False, message=text)
            )
        return info

    module.HTTPProxy._get_health_or_routes_reponse = answer_for_an_app


def _has_a_replica_nearby(proxy_router: Any, app: str) -> bool:
    for deployment, handle in proxy_router.handles.items():
        if deployment.app_name == app:
            router = handle._router._asyncio_router._request_router  # None until it has a config
            return bool(router and _on_this_host(router.curr_replicas.values()))
    return False


def extend_routing(module: Any) -> None:
    """Has a proxy prefer its host's replicas. Serve goes by nodes, of which a leader has two."""
    update = module.LocalityMixin._update_colocated_replica_ids_with_replicas

    @functools.wraps(update)
    def update_by_host(self: Any, replicas: Sequence[Any]) -> None:
        update(self, replicas)
        self._colocated_replica_ids[module.LocalityScope.NODE].update(_on_this_host(replicas))

    module.LocalityMixin._update_colocated_replica_ids_with_replicas = update_by_host


def _on_this_host(replicas: Iterable[Any]) -> list[Any]:
    from ray.util import get_node_ip_address

    address = get_node_ip_address()
    return [replica.replica_id for replica in replicas if replica._replica_info.node_ip == address]
