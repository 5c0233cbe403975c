"""What each head's gateway is told, and what the gateways are found to be."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field

from rayfleet._host.frozen import frozen
from rayfleet._host.wire.records import Stored

STATE_PATH, SUBMISSIONS_PATH = "/-/state", "/-/submissions"
NEARBY = "nearby"
"""In the query of a proxy's health check, the app that its host must have a replica of."""
# In Caddy's config, these stand for what only the host has.
PEM_MARK, TAG_MARK = "<the key and its chain>", "<the name of the certificate>"


@frozen
class Gateway(Stored):
    """gateway.json. A gateway that runs gives the one that it was loaded with, at STATE_PATH."""

    host: str
    heads: Mapping[str, str]
    """Their addresses, by name."""
    port: int
    state_port: int
    floating: str | None
    rights: str
    """A name for the keys and for what each may reach."""
    generation: int
    """Goes up whenever `rights` changes, so that a head can tell that it has missed that."""
    had_submitters: bool
    """Whether any key has had the right to submit, and so to read the token that is in use."""
    has_site_certificate: bool


@frozen
class Answering:
    """A gateway that answers."""

    gateway: Gateway
    certificate: str


@frozen
class GatewaysSeen:
    """The gateways, as one head sees them. If that head has none, this is empty."""

    listed: Gateway | None = None
    answering: Mapping[str, Answering] = field(default_factory=dict)
    holder: str | None = None
    """The head that answers at the floating address."""
