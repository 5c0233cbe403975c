"""The gateway as the inventory gives it: its keys, its address and its certificate."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import field, replace
from datetime import UTC, datetime
from ipaddress import IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rayfleet import _digest
from rayfleet._declare import network
from rayfleet._declare.commands import parse_entries, within
from rayfleet._declare.values import (
    InvalidError,
    Problems,
    as_items,
    as_map,
    as_name,
    as_text,
    local_path,
    one_of,
)
from rayfleet._findings import Code, Finding, nearest
from rayfleet._host.frozen import frozen

if TYPE_CHECKING:  # the specs have fields of this module's types
    from rayfleet._declare.spec import Fleet, NodeSpec, Settings

DASHBOARD_ROUTE, STATUS_ROUTE = "/ray", "/status"
_CHECKS_PER_SECOND = 200  # of the health of proxies, by one gateway
SHORTEST_KEY = 24
_FIRST_THAT_HIDES_SECRETS = "2.61.0"
_HIDING = "RAY_DASHBOARD_REDACT_RUNTIME_ENV"
_KEY_HINT = "Make one with `openssl rand -hex 32`, and keep it in Vault."
_MAY_HINT = "List any of view, submit, apps and app:NAME."
_PEM_HINT = "Write {key: ..., chain: ...}, each the path of a PEM file or its text."

Pem = Path | str
"""A file on the controller, or its text."""


@frozen
class Key:
    secret: str = field(repr=False)
    may: tuple[str, ...]


@frozen
class SiteCertificate:
    pem: str = field(repr=False)
    """The key, and then the chain."""
    names: tuple[str, ...]


def parse_keys(value: object) -> dict[str, Key]:
    if not all(isinstance(entry, Mapping) for entry in as_map(value).values()):
        raise InvalidError("each key is a map", "Write it like NAME: {key: ..., may: [apps]}.")
    keys = parse_entries(value, "key", ("key", "may"), _key)
    holders: dict[str, str] = {}
    for name, key in keys.items():
        if (first := holders.setdefault(key.secret, name)) != name:
            raise InvalidError(f"{first} and {name} have the same key", _KEY_HINT)
    return dict(sorted(keys.items()))


def _key(fields: Mapping[str, Any]) -> Key:
    secret = as_name(fields.get("key", "")).strip()
    if len(secret) < SHORTEST_KEY:
        raise InvalidError(f"its key is shorter than {SHORTEST_KEY} characters", _KEY_HINT)
    if not re.fullmatch(r"[\w.~+/=-]{1,512}", secret, re.ASCII):
        cause = "a key has up to 512 letters, digits and . _ ~ + / = -, and nothing else"
        raise InvalidError(cause, _KEY_HINT)
    with within("may"):
        may = sorted(set(map(_right, as_items(fields.get("may")))))
    if not may:
        raise InvalidError("it has nothing under may", _MAY_HINT)
    return Key(secret, tuple(may))


def _right(value: object) -> str:
    if isinstance(value, Mapping):
        raise InvalidError("YAML reads `app: NAME` as a map", "Write app:NAME, with no space.")
    if re.fullmatch(r"app:[\w-]+", text := as_text(value), re.ASCII):
        return text
    return one_of("view", "submit", "apps", "app:NAME")(text)


def parse_address(value: object) -> IPv4Address:
    network.refuse_ipv6(as_name(value, Code.ADDRESS_INVALID))
    address = network.parse_address(value)
    if address.is_loopback or address.is_unspecified or address.is_multicast or address.is_reserved:
        hint = "Use a free one on the heads' network."
        raise InvalidError("no caller could reach this address", hint, Code.ADDRESS_INVALID)
    return address


def parse_certificate(value: object) -> dict[str, Pem]:
    """A single file or text holds both parts."""
    if isinstance(value, str) and not value.lstrip().startswith("{"):
        value = {"key": value, "chain": value}
    parts = {one_of("key", "chain")(part): _pem(item) for part, item in as_map(value).items()}
    if len(parts) < 2:
        raise InvalidError("it needs both a key and a chain", _PEM_HINT)
    return parts


def _pem(value: object) -> Pem:
    return text if "-----BEGIN" in (text := as_text(value)) else local_path(value)


def site_certificate(parts: Mapping[str, Pem]) -> SiteCertificate:
    """Reads the parts, and refuses what no client would accept."""
    from cryptography import x509  # slow to import
    from cryptography.hazmat.primitives import serialization as pem

    texts = {part: _read(part, source) for part, source in parts.items()}
    try:
        key = pem.load_pem_private_key(texts["key"], password=None)
    except TypeError:
        hint = "Take it off with `openssl pkey`, and keep the key in Vault instead."
        raise InvalidError("its key has a passphrase", hint) from None
    except ValueError:
        raise InvalidError("its key is not a private key in PEM", _PEM_HINT) from None
    try:
        chain = x509.load_pem_x509_certificates(texts["chain"])
    except ValueError:
        raise InvalidError("its chain holds no certificate in PEM", _PEM_HINT) from None
    if chain[0].public_key() != key.public_key():
        hint = "Put the server's own certificate first, and give the key that it was made for."
        raise InvalidError("the first certificate of its chain is not for its key", hint)
    names = [
        str(name.value)
        for extension in chain[0].extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.IPAddress)
    ]
    if not names:
        hint = "Have it issued with a subjectAltName, which clients demand."
        raise InvalidError("it is for no name or address", hint)
    if (end := chain[0].not_valid_after_utc) < datetime.now(UTC):
        raise InvalidError(f"it expired on {end:%Y-%m-%d}", "Put a renewed one in its place.")
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    public = (certificate.public_bytes(pem.Encoding.PEM) for certificate in chain)
    return SiteCertificate(b"".join([private, *public]).decode(), tuple(names))


def _read(part: str, source: Pem) -> bytes:
    try:
        text = source.read_bytes() if isinstance(source, Path) else source.encode()
    except OSError as error:
        # The path is not shown, since it may be a key that has lost its first line.
        cause = f"cannot read the file of its {part}: {error.strerror}"
        raise InvalidError(cause, "A relative path starts at the inventory.") from None
    if text.startswith(b"$ANSIBLE_VAULT"):
        hint = "Give its text instead: \"{{ lookup('file', PATH) }}\"."
        raise InvalidError(f"the file of its {part} is encrypted with Vault", hint)
    return text


def routes(settings: "Settings") -> dict[str, str]:
    """Each Serve app's route, by its name."""
    configs = {name: app.serve for name, app in sorted(settings.apps.items()) if app.serve}
    prefixes = {name: config.get("route_prefix", "/") for name, config in configs.items()}
    return {name: prefix for name, prefix in prefixes.items() if prefix}


def health_check_seconds(settings: "Settings", hosts: int) -> int:
    """How often a gateway checks a proxy. It checks each for itself, and once for each app."""
    return 1 + hosts * (1 + len(routes(settings))) // _CHECKS_PER_SECOND


def holders(settings: "Settings", *rights: str) -> list[str]:
    """The names of the keys that have any of these rights."""
    return [name for name, key in settings.gateway_keys.items() if {*rights} & {*key.may}]


def in_effect(settings: "Settings") -> "Settings":
    """With what a gateway implies. It calls other hosts' proxies, so those leave loopback."""
    if not settings.gateway:
        return settings
    keys = {name: (key.secret, key.may) for name, key in settings.gateway_keys.items()}
    rights = _digest.short(keys, routes(settings))
    return replace(settings, serve_host=IPv4Address(0), gateway_rights=rights)


def system_packages(node: "NodeSpec", settings: "Settings") -> tuple[str, ...]:
    """The host's own, and those that the gateway needs there."""
    packages = set(node.system_packages)
    if settings.closes_proxies:
        packages.add("nftables")
    if settings.gateway and settings.gateway_address and node.is_head:
        packages.add("keepalived")
    return tuple(sorted(packages))


def url(fleet: "Fleet") -> str:
    """Where callers go: to a name in the site's certificate, the floating address, or a head."""
    settings, head = fleet.settings, fleet.node(fleet.head)
    host = str(settings.gateway_address or head.ssh_address)
    if settings.gateway_certificate:
        names = site_certificate(settings.gateway_certificate).names
        if host not in names:
            host = next((name for name in names if "*" not in name), host)
    ports = network.GATEWAY_PORTS | dict(head.port_overrides)
    return f"https://{host}:{ports['gateway']}"


def check(settings: "Settings", nodes: Collection["NodeSpec"], head: str) -> Iterator[Finding]:
    """What is wrong with the gateway's variables. As for other settings, findings name the head."""
    for finding in _findings(settings, nodes):
        yield replace(finding, host=finding.host or head)


def _findings(settings: "Settings", nodes: Collection["NodeSpec"]) -> Iterator[Finding]:
    if not settings.gateway:
        for part in ("keys", "address", "certificate"):
            if getattr(settings, f"gateway_{part}"):
                message = f"ray_gateway_{part} has no effect, since the gateway is off"
                yield _invalid(message, "Set `ray_gateway: true`, or take it out.", "warning")
        return
    yield from _check_routes(settings)
    yield from _check_keys(settings)
    yield from _check_viewers(settings, nodes)
    for node in nodes:
        if settings.gateway_address and str(settings.gateway_address) in (
            node.ssh_address,
            str(node.node_ip),
        ):
            message = f"is at {settings.gateway_address}, which ray_gateway_address names too"
            hint = "The floating address must be a free one."
            yield Finding(Code.ADDRESS_SHARED, node.name, message, hint)
    problems = Problems("")
    with problems.about("ray_gateway_certificate"):
        if settings.gateway_certificate:
            site_certificate(settings.gateway_certificate)
    yield from problems.findings


def _check_routes(settings: "Settings") -> Iterator[Finding]:
    for name, route in routes(settings).items():
        for own in (DASHBOARD_ROUTE, STATUS_ROUTE):
            if f"{route}/".startswith(f"{own}/"):
                message = f"the app {name} has the route_prefix {route}, but {own} is the gateway's"
                yield replace(_invalid(message, "Give it another."), subject=name)


def _check_keys(settings: "Settings") -> Iterator[Finding]:
    if not settings.gateway_keys:
        hint = "Add one to ray_gateway_keys."
        yield _invalid("the gateway has no keys, so it lets nobody in", hint, "warning")
    known = routes(settings)
    for name, key in settings.gateway_keys.items():
        subject = f"ray_gateway_keys: {name}"
        if key.secret == settings.token:
            yield _invalid(f"{subject}: its key is the cluster's token", _KEY_HINT)
        if "submit" in key.may and not settings.has_dashboard:
            message = f"{subject} may submit, but plain Ray has no job server"
            yield _invalid(message, "Put default in ray_extras.")
        for app in (right.removeprefix("app:") for right in key.may if right.startswith("app:")):
            if app not in known:
                guess = nearest(app, known)
                hint = f"Did you mean app:{guess}?" if guess else "Take that out of its may."
                yield _invalid(
                    f"{subject} may call {app}, but no app of that name has a route", hint
                )


def _check_viewers(settings: "Settings", nodes: Collection["NodeSpec"]) -> Iterator[Finding]:
    """It is Ray that blanks out a job's secrets, when the gateway asks it to."""
    viewers = sorted({*holders(settings, "view")} - {*holders(settings, "submit")})
    if not viewers or not settings.has_dashboard:
        return
    risk = f"the key {viewers[0]} could read the secrets of jobs"
    if settings.has_ray_before(_FIRST_THAT_HIDES_SECRETS):
        hint = f"Use Ray {_FIRST_THAT_HIDES_SECRETS} or later, or take view out of its may."
        yield _invalid(f"with Ray {settings.version}, {risk}", hint)
    for node in nodes:
        if (node.env.get(_HIDING) or "1").lower() not in ("1", "true"):
            message = f"with {_HIDING} off in ray_env, {risk}"
            yield replace(_invalid(message, "Take it out of ray_env."), host=node.name)


def _invalid(message: str, hint: str, severity: Literal["error", "warning"] = "error") -> Finding:
    return Finding(Code.VALUE_INVALID, None, message, hint, severity)
