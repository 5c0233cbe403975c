"""The files with which Prometheus scrapes a cluster."""

from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors
from rayfleet._plan import templates
from rayfleet._verify.live import Cluster

TOKEN_FILE = "ray-token"


def files(fleet: Fleet, cluster: Cluster, token: str) -> dict[str, str]:
    if not fleet.settings.has_dashboard:
        message, hint = "plain Ray exports no metrics", "Put default in ray_extras."
        raise RefusalError(Finding(Code.VALUE_INVALID, None, message, hint))
    # A node that is down is to be scraped too, so its last address counts if it has no live one.
    addresses = {node.name: node.address for node in sorted(cluster.nodes, key=lambda n: n.alive)}
    refuse_errors(
        Finding(Code.NODE_MISSING, name, "has no node, so no address", "Run the site playbook.")
        for name in fleet.nodes
        if name not in addresses
    )
    hosts = {
        name: [f"{addresses[name]}:{n}" for key, n in node.ports.items() if key.endswith("metrics")]
        for name, node in fleet.nodes.items()
    }
    return {
        "prometheus.yml": templates.render("prometheus.yml", settings=fleet.settings, hosts=hosts),
        "ray-alerts.yml": templates.static("ray-alerts.yml"),
        **({TOKEN_FILE: token} if fleet.settings.auth else {}),
    }
