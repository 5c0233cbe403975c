"""Prints the Grafana dashboards that Ray's wheel can make. Runs under the cluster's Python."""

from __future__ import annotations

import json
import re


def dashboards() -> dict[str, str]:
    from ray.dashboard.modules.metrics import grafana_dashboard_factory as factory

    makers = (re.fullmatch(r"generate_(\w+)_grafana_dashboard", name) for name in dir(factory))
    return {maker[1]: getattr(factory, maker[0])()[0] for maker in makers if maker}


if __name__ == "__main__":
    print("\n" + json.dumps(dashboards()))
