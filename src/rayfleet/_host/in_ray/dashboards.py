"""The Grafana dashboards that Ray's wheel can make."""

from __future__ import annotations

import re

from rayfleet._host.frozen import frozen
from rayfleet._host.wire.messages import Call


@frozen
class MakeDashboards(Call[dict[str, str]]):
    def run(self) -> dict[str, str]:
        from ray.dashboard.modules.metrics import grafana_dashboard_factory as factory

        makers = (re.fullmatch(r"generate_(\w+)_grafana_dashboard", name) for name in dir(factory))
        return {maker[1]: getattr(factory, maker[0])()[0] for maker in makers if maker}
