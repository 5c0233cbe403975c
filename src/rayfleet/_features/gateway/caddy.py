"""Caddy's config, in its own JSON: who is let in, and where each request goes."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from rayfleet._declare.gateway import (
    DASHBOARD_ROUTE,
    STATUS_ROUTE,
    health_check_seconds,
    holders,
    routes,
)
from rayfleet._declare.spec import Settings
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout
from rayfleet._host.wire.apps import HTTP_DEFAULTS
from rayfleet._host.wire.gateway import (
    NEARBY,
    PEM_MARK,
    STATE_PATH,
    SUBMISSIONS_PATH,
    TAG_MARK,
    Gateway,
)

Json = dict[str, Any]

KEY_HEADER = "X-Rayfleet-Key"
_KEY = "{http.vars.key}"
_PLAIN_READ = {
    "method": ["GET", "HEAD", "OPTIONS"],
    "header": {"Content-Length": None, "Transfer-Encoding": None},
}

# What `view` may get of the dashboard. Ray's other answers may hold a job's secrets, as its own
# logs and its debugging dumps do, or act on the cluster, as its profilers do.
_ID = r"[^/.][^/]*"
_VIEWS = (
    rf"|favicon\.ico|static(/{_ID})+|timezone|cluster_id|usage_stats_enabled|events",
    rf"(nodes|logical/actors)(/{_ID})?",
    r"api/(version|ray/version|cluster_status|profiling_enabled|(grafana|prometheus)_health)",
    rf"api/jobs/({_ID}(/logs(/tail)?)?)?|api/serve/applications/",
    rf"api/data/datasets/{_ID}|api/train/v2/runs(/v1)?",
    r"api/v0/(actors|jobs|nodes|placement_groups|workers|tasks|objects|runtime_envs|logs)",
    r"api/v0/(cluster_metadata|platform_events|runtime_env_redaction|\w+/summarize|tasks/timeline)",
)
_OF_WHAT_JOBS_PRINT = (
    r"(node_id|actor_id|task_id|submission_id|attempt_number|suffix|lines|interval|timeout)=[\w.-]*"
    r"|filter_ansi_code=\w+|filename=(job-driver|worker)-[\w.-]+"
)


@frozen
class Site:
    """All that one head's config is made from."""

    settings: Settings
    gateway: Gateway
    ports: Mapping[str, int]
    hosts: Sequence[str]
    """The addresses of all that may have a proxy of Serve's."""


def config(site: Site) -> str:
    plain = {"automatic_https": {"disable": True}, "read_header_timeout": "30s"}
    servers = {
        "gateway": {
            **plain,
            "listen": [f":{site.gateway.port}"],
            "protocols": ["h1", "h2"],
            "tls_connection_policies": [{"certificate_selection": {"any_tag": [TAG_MARK]}}],
            "logs": {"default_logger_name": "calls"},
            "routes": list(_routes(site)),
            "errors": {"routes": [_route(_answer("{http.error.status_code}", _NO_ANSWER))]},
        },
        "state": {
            **plain,
            "listen": [f":{site.gateway.state_port}"],
            "protocols": ["h1"],
            "routes": _state(site),
        },
    }
    certificate = {"certificate": PEM_MARK, "key": PEM_MARK, "tags": [TAG_MARK]}
    tls = {
        "certificates": {"load_pem": [certificate]},
        "disable_ocsp_stapling": True,  # hosts need no internet
        "disable_storage_check": True,
        "disable_storage_clean": True,
    }
    whole = {
        "admin": {"listen": f"unix/{layout.CADDY_SOCKET}", "config": {"persist": False}},
        "logging": {"logs": _logs()},
        "apps": {"tls": tls, "http": {"metrics": {}, "servers": servers}},
    }
    return json.dumps(whole, indent=1) + "\n"


_NO_KEY = "Send a key as `Authorization: Bearer KEY`, or log in with its name and the key."
_NO_ANSWER = "The cluster gave the gateway no answer. With 502, the request may have run."


def _routes(site: Site) -> Iterator[Json]:
    """In the order in which they are tried. The first that answers ends the request."""
    yield _route(*_naming_the_key(site.settings))
    prompt = {"WWW-Authenticate": [f'Basic realm="{site.settings.name}"']}
    yield _route(_answer(401, _NO_KEY, prompt), when={"vars": {"key": [""]}})
    to_folder = _answer(308, "", {"Location": [f"{DASHBOARD_ROUTE}/"]})
    yield _route(to_folder, when=_path_is(DASHBOARD_ROUTE))
    dashboard = {"handler": "subroute", "routes": list(_dashboard(site))}
    yield _route(dashboard, when=_path_under(DASHBOARD_ROUTE))
    yield _refusal(site, ["view"], _path_under(STATUS_ROUTE))
    yield _route(*_status(), when=_path_under(STATUS_ROUTE))
    yield from _apps(site)


def _naming_the_key(settings: Settings) -> list[Json]:
    """Sets the variable `key` to the name of the caller's key, or to nothing."""
    mappings = []
    for name, key in settings.gateway_keys.items():
        login = base64.b64encode(f"{name}:{key.secret}".encode()).decode()
        for header in (f"Bearer {key.secret}", f"bearer {key.secret}", f"Basic {login}"):
            mappings.append({"input": header, "outputs": [name]})  # noqa: PERF401
    return [
        {
            "handler": "map",
            "source": "{http.request.header.Authorization}",
            "destinations": ["{gateway.key}"],
            "mappings": mappings,
            "defaults": [""],
        },
        {"handler": "vars", "key": "{gateway.key}"},
        {"handler": "log_append", "key": "key", "value": _KEY},
    ]


def _status() -> list[Json]:
    """The page that this head's watcher keeps writing."""
    return [
        {"handler": "headers", "response": {"set": {"Cache-Control": ["no-store"]}}},
        {"handler": "rewrite", "uri": "/"},
        {
            "handler": "file_server",
            "root": layout.STATUS_PAGES,
            "canonical_uris": False,
            "pass_thru": True,
        },
        _answer(
            503, "There is no status page yet. `journalctl -u ray-watch` on this head tells why."
        ),
    ]


def _dashboard(site: Site) -> Iterator[Json]:
    settings, ports = site.settings, site.ports
    yield _refusal(site, ["view", "submit"])
    if not settings.has_dashboard:
        yield _route(_answer(404, "This cluster has no dashboard."))
        return
    yield _route({"handler": "rewrite", "strip_path_prefix": DASHBOARD_ROUTE})
    # Ray would ask a browser for the token, and answer this call with the token in a cookie.
    mode = _answer(
        200, '{"authentication_mode": "disabled"}', {"Content-Type": ["application/json"]}
    )
    yield _route(mode, when=_path_is("/api/authentication_mode"))
    yield _route(_answer(404, "The gateway's key is enough."), when=_path_is("/api/authenticate"))

    own = f"{settings.dashboard_address}:{ports['dashboard']}"
    leader = [f"127.0.0.1:{ports['relay']}" if settings.failover else own]
    may_submit = _is_one_of(holders(settings, "submit"))
    yield _route(
        {"handler": "vars", "access_logger_names": ["calls", "submissions"]},
        {"handler": "log_append", "key": "answer", "value": "{http.response.body}"},
        when={**may_submit, **_path_is("/api/jobs/"), "method": ["POST"]},
    )
    yield _route(_proxy(leader, _as_the_cluster(site)), when=may_submit)

    as_a_browser = _as_the_cluster(site)  # for which Ray blanks out the secrets in a runtime_env
    as_a_browser["request"]["set"]["Sec-Fetch-Mode"] = ["cors"]
    query = f"({_OF_WHAT_JOBS_PRINT})(&({_OF_WHAT_JOBS_PRINT}))*"
    views = [
        _path_is(f"/({'|'.join(_VIEWS)})"),
        _fits("uri", rf"/api/v0/logs/(file|stream)\?{query}"),
    ]
    only_reading = [{**view, "method": ["GET", "HEAD"]} for view in views]
    yield {"match": only_reading, "handle": [_proxy(leader, as_a_browser)]}
    yield _refusal(site, ["submit"])


def _as_the_cluster(site: Site) -> Json:
    """Changes to headers that put the token in place of the key, and keep it from the caller."""
    headers = _without_the_key()
    headers["request"]["delete"] += ["Cookie", "X-Ray-Authorization"]
    if site.settings.auth:
        headers["request"]["delete"].remove("Authorization")
        headers["request"]["set"]["Authorization"] = [_token()]
    return {**headers, "response": {"delete": ["Set-Cookie"]}}


def _without_the_key() -> Json:
    return {"request": {"delete": ["Authorization"], "set": {KEY_HEADER: [_KEY]}}}


def _token() -> str:
    """Caddy reads the file each time, so it follows a rotation."""
    return f"Bearer {{file.{layout.TOKEN}}}"


def _apps(site: Site) -> Iterator[Json]:
    settings = site.settings
    yield _refusal(site, ["apps"], _path_is("/-/routes"))
    # As in Serve, the longest route that fits decides. In a group, only the first match counts.
    apps = sorted(routes(settings).items(), key=lambda app: -len(app[1]))
    for name, route in apps:
        guard = _refusal(site, ["apps", f"app:{name}"])
        steps = {"handler": "subroute", "routes": [guard, _route(_beside_a_replica(site, name))]}
        yield {**_route(steps, when=_path_under(route)), "group": "apps"}
    yield {**_route({"handler": "subroute", "routes": [_refusal(site, ["apps"])]}), "group": "apps"}
    if settings.serves:
        yield _route(_to_proxies(site, "/-/healthz"))
    else:
        yield _route(_answer(404, "This cluster has no Serve app."))


def _beside_a_replica(site: Site, app: str) -> Json:
    """Tries the hosts that have a replica. What they do not take goes on to the next route."""
    proxy = _to_proxies(site, f"/-/healthz?{NEARBY}={app}")
    proxy["load_balancing"] |= {"try_duration": 0, "try_interval": 0, "retries": 2}
    was_not_sent = {
        "vars_regexp": {"{http.error.message}": {"pattern": "^(no upstreams available|dial tcp )"}}
    }
    may_have_run = {"not": [was_not_sent, _PLAIN_READ]}
    failed = _route(_answer("{http.error.status_code}", _NO_ANSWER), when=may_have_run)
    return {"handler": "subroute", "routes": [_route(proxy)], "errors": {"routes": [failed]}}


def _to_proxies(site: Site, health_check: str) -> Json:
    settings = site.settings
    proxies = [f"{address}:{site.ports['serve_http']}" for address in site.hosts]
    # A connection that Serve closes as a request sets out would fail that request.
    idle = {**HTTP_DEFAULTS, **settings.serve_http_options}["keep_alive_timeout_s"] / 2
    interval = f"{health_check_seconds(settings, len(proxies))}s"
    return {
        **_proxy(proxies, _without_the_key(), idle_seconds=idle),
        "health_checks": {
            "active": {"uri": health_check, "interval": interval, "timeout": "2s"},
            "passive": {"fail_duration": "1s"},
        },
    }


def _proxy(upstreams: Sequence[str], headers: Json, idle_seconds: float = 30) -> Json:
    """A request that has not been sent waits for an upstream. Only a plain read is sent twice."""
    return {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": upstream} for upstream in upstreams],
        "headers": headers,
        "load_balancing": {
            "selection_policy": {"policy": "least_conn"},
            "try_duration": "60s",
            "try_interval": "100ms",
            "retry_match": [_PLAIN_READ],
        },
        "transport": {
            "protocol": "http",
            "network_proxy": {"from": "none"},
            "dial_timeout": "1.5s",
            "compression": False,
            "keep_alive": {
                "idle_timeout": f"{idle_seconds}s",
                "probe_interval": "2s",
                "max_idle_conns_per_host": 1024,
            },
        },
        "stream_close_delay": "365d",  # or a reload would close every WebSocket
    }


def _state(site: Site) -> list[Json]:
    """The port for the other heads and for Prometheus. It leads nowhere."""
    settings, log = site.settings, PurePath(layout.GATEWAY_SUBMISSIONS)
    with_token = {"header": {"Authorization": [_token()]}}
    submissions = [
        {"handler": "rewrite", "uri": f"/{log.name}"},
        {"handler": "file_server", "root": str(log.parent)},
    ]
    for_metrics = with_token if settings.metrics_need_the_token else {}
    return [
        _route(_answer(200, site.gateway.to_json()), when=_path_is(STATE_PATH)),
        _route({"handler": "metrics"}, when=_path_is("/metrics") | for_metrics),
        _route(
            *submissions, when=_path_is(SUBMISSIONS_PATH) | (with_token if settings.auth else {})
        ),
        _route(_answer(401, "This port is not for callers.")),
    ]


def _logs() -> Json:
    """No log has headers or a query, where callers put their secrets."""
    fields = {
        "request>uri": {"filter": "regexp", "regexp": r"\?.*", "value": ""},
        **{
            name: {"filter": "delete"}
            for name in ("request>headers", "request>tls", "resp_headers")
        },
    }
    wrap = {"format": "json", "time_format": "rfc3339_nano"}
    encoder = {"format": "filter", "wrap": wrap, "fields": fields}

    def file(name: str, path: str, megabytes: int, kept: int) -> Json:
        writer = {"output": "file", "filename": path, "roll_size_mb": megabytes, "roll_keep": kept}
        return {"encoder": encoder, "writer": writer, "include": [f"http.log.access.{name}"]}

    return {
        "default": {"encoder": encoder, "level": "WARN", "exclude": ["http.log.access"]},
        "calls": file("calls", layout.GATEWAY_LOG, megabytes=20, kept=10),
        "submissions": file("submissions", layout.GATEWAY_SUBMISSIONS, megabytes=1, kept=1),
    }


def _route(*handlers: Json, when: Json | None = None) -> Json:
    return {"match": [when], "handle": handlers} if when else {"handle": handlers}


def _answer(status: int | str, text: str, headers: Json | None = None) -> Json:
    body = text and f"{text}\n"
    return {"handler": "static_response", "status_code": status, "body": body, "headers": headers}


def _refusal(site: Site, rights: Sequence[str], when: Json | None = None) -> Json:
    """Answers a key that has none of these rights."""
    lacks_them = {"not": [_is_one_of(holders(site.settings, *rights))]}
    text = f"The key {_KEY} may not do this, which takes {' or '.join(rights)}."
    return _route(_answer(403, text), when=lacks_them | (when or {}))


def _is_one_of(names: Sequence[str]) -> Json:
    return {"vars": {"key": names}}


def _path_under(route: str) -> Json:
    return _path_is(f"{re.escape(route.rstrip('/'))}(/.*)?")


def _path_is(pattern: str) -> Json:
    """Matches the path as Serve reads it. Caddy's `path` would ignore case, and resolve `..`."""
    return _fits("uri.path", pattern)


def _fits(part: str, pattern: str) -> Json:
    return {"vars_regexp": {f"{{http.request.{part}}}": {"pattern": f"(?s)^({pattern})$"}}}
