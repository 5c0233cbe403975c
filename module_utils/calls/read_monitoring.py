"""Returns what Prometheus and Grafana need of the head. Changes nothing."""

from __future__ import annotations

from .. import dashboards, host, layout


def read_monitoring() -> dict[str, object]:
    """The answer holds a secret, which the step that asks keeps out of the log."""
    try:
        made = host.run_script(f"{layout.CURRENT}/bin/python", dashboards, {}, user="ray", env={})
    except host.HostError as error:
        raise host.HostError(f"Could not make Ray's dashboards: {error}") from None
    return {"token": host.read_text(layout.TOKEN) or "", "dashboards": made}
