"""Returns what Prometheus and Grafana need of the head. Changes nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field

from rayfleet._host.frozen import frozen
from rayfleet._host.in_ray.dashboards import MakeDashboards
from rayfleet._host.system import disk, programs
from rayfleet._host.system.programs import HostError
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call


@frozen
class Monitoring:
    token: str = field(repr=False)
    dashboards: Mapping[str, str]


@frozen
class ReadMonitoring(Call[Monitoring]):
    """The answer holds a secret, which the step that asks keeps out of the log."""

    def run(self) -> Monitoring:
        python = f"{layout.CURRENT}/bin/python"
        try:
            dashboards = programs.run_under(python, MakeDashboards(), user="ray", env={})
        except HostError as error:
            raise HostError(f"Could not make Ray's dashboards: {error}") from None
        return Monitoring(disk.read_text(layout.TOKEN) or "", dashboards)
