"""Where things live on a host."""

ETC = "/etc/ray"
OPT = "/opt/ray"
HOME = "/var/lib/ray"
UNITS = "/etc/systemd/system"

SERVICE = "ray.service"
FIREWALL_SERVICE = "ray-firewall.service"
UNIT = f"{UNITS}/{SERVICE}"
RECORD = f"{ETC}/node.json"
CLIENT_ENV = f"{ETC}/client.env"
SERVICE_ENV = f"{ETC}/service.env"
TOKEN = f"{ETC}/token"
LOCK = f"{ETC}/lock.json"
PEERS = f"{ETC}/peers.json"
RULES = f"{ETC}/firewall.nft"
NODE_PEM = f"{ETC}/tls/node.pem"
CA_PEM = f"{ETC}/tls/ca.pem"
CURRENT = f"{OPT}/current"
RAY_RUN = "/usr/local/bin/ray-run"
TEMP = f"{HOME}/tmp"

# What the service reads as it starts, with the reason to give when one has changed since.
INPUTS = {
    UNIT: "the unit",
    RECORD: "the node's settings",
    CLIENT_ENV: "the way to the head",
    SERVICE_ENV: "ray_env",
    TOKEN: "the token",
    NODE_PEM: "the certificate",
    CA_PEM: "the certificate authority",
}


def app_service(name: str) -> str:
    return f"ray-app-{name}.service"


def scratch(folder: str) -> str:
    """Our folder inside a user's. Ray opens its folders to all, so this one guards them."""
    return f"{folder.rstrip('/')}/rayfleet"
