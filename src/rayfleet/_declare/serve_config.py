"""An app's `serve`: one application's config, written in the inventory or in a Serve file."""

import json
import re
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

import yaml

from rayfleet._declare import aliases
from rayfleet._declare.commands import within
from rayfleet._declare.serve_rules import as_number
from rayfleet._declare.serve_schema import AMOUNTS, APPLICATION, check_application
from rayfleet._declare.values import (
    InvalidError,
    as_list,
    as_map,
    as_text,
    leading_word,
    matching,
    one_of,
    whole_number,
)
from rayfleet._findings import Code, some_of
from rayfleet._host.frozen import frozen

_MAX_FILE_BYTES = 1 << 20
_parse_key = one_of(*APPLICATION)


def parse_config(value: object, *, has_source: bool) -> dict[str, Any]:
    """The config without its `name`, since the app's own counts."""
    given = as_map(value)
    if {"applications", "host", "port", "http_options"} & {*given}:
        hint = (
            "Give one entry of `applications`, or the path of the file. The proxy has "
            "ray_serve_host, ray_ports and ray_serve_http_options."
        )
        raise InvalidError("this holds more than one application's settings", hint)
    try:
        config = {_parse_key(key): item for key, item in json.loads(json.dumps(given)).items()}
    except TypeError:
        raise InvalidError("a value is not one that JSON has", "Put dates in quotes.") from None
    with within("runtime_env"):
        config["runtime_env"] = runtime_env = dict(as_map(config.get("runtime_env")))
    with within("deployments"):
        config["deployments"] = list(map(_deployment, as_list(config.get("deployments"))))
    if has_source:  # which takes the place of working_dir
        runtime_env = runtime_env | {"working_dir": None}
    check_application(config | {"runtime_env": runtime_env})
    for deployment in config["deployments"]:
        _make_numbers(deployment.get("ray_actor_options", {}))
    return {key: item for key, item in config.items() if key != "name"}


def parse_http_options(value: object) -> dict[str, Any]:
    """Those settings of Serve's proxies that have no variable of their own."""
    parsers: Mapping[str, Any] = {
        "request_timeout_s": _seconds,
        "keep_alive_timeout_s": whole_number(1, 86400),
        "root_path": matching(r"(/[\w.~-]+)*", "Write it like /models, with no slash at its end."),
    }
    options = {}
    for key, item in as_map(value).items():
        if key in ("host", "port"):
            hint = "Set ray_serve_host, or ray_ports: {serve_http: PORT}."
            raise InvalidError(f"{key} has a variable of its own", hint)
        parse = parsers[one_of(*parsers)(key)]
        with within(key):
            if item is not None:
                options[key] = parse(item)
    return dict(sorted(options.items()))


def _seconds(value: object) -> float:
    text = as_text(value).strip()
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", text) or not float(text):
        raise InvalidError("this is not a time", "Give a number of seconds above 0.")
    return float(text)


def _deployment(value: object) -> Mapping[str, Any]:
    deployment = as_map(value)
    if not isinstance(deployment.get("name"), str):
        raise InvalidError("one has no name", "Give it the name that it has in the code.")
    return deployment


def _make_numbers(options: dict[str, Any]) -> None:
    """Turn an actor's amounts that YAML read as text, such as 4e9, into numbers."""
    resources = options.get("resources", {})
    for amounts, names in ((options, AMOUNTS), (resources, resources)):
        for name in names:
            if isinstance(amounts.get(name), str):
                amounts[name] = as_number(amounts[name])


@frozen
class ServeFile:
    """A file for `serve deploy`, and what it holds besides one app's config."""

    path: Path
    shared: Mapping[str, Any] = field(default_factory=dict)
    """What it sets for all of Serve, which is not applied."""
    others: tuple[str, ...] = ()
    """The names of its other applications."""


def read_file(path: Path, app: str) -> tuple[dict[str, Any], ServeFile]:
    """An app's entry in a file for `serve deploy`, and the rest of that file."""
    document = _load(path)
    if "applications" not in document:  # Serve's older form, with one application
        proxy = {key: document.pop(key) for key in ("host", "port") if key in document}
        return document, ServeFile(path, {"http_options": proxy})
    entries = [dict(as_map(entry)) for entry in as_list(document.pop("applications"))]
    names = [leading_word(entry.get("name", "default")) for entry in entries]
    if len(entries) != 1 and names.count(app) != 1:
        cause = f"{path} has no single application named {app}; it has {some_of(names) or 'none'}"
        raise InvalidError(cause, "Declare an app for each application, under the same name.")
    index = names.index(app) if app in names else 0
    entry = entries[index]
    del names[index]
    if logging_config := document.pop("logging_config", None):
        entry.setdefault("logging_config", logging_config)
    return entry, ServeFile(path, document, tuple(names))


def _load(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            hint = "Name the Serve config."
            raise InvalidError(f"{path} is larger than 1 MiB", hint, Code.LIMIT_EXCEEDED)
        with path.open("rb") as file:
            document = yaml.safe_load(file)
    except OSError as error:
        hint = "Give a map, or the path of a Serve config; a relative one starts at the inventory."
        raise InvalidError(f"cannot read {path}: {error.strerror}", hint) from None
    except InvalidError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = " ".join(str(error).split())
        raise InvalidError(f"{path} is not one YAML document: {reason}", "Correct it.") from None
    if aliases.exceed(document, aliases.MAX_IN_OURS):
        raise InvalidError(f"{path}: {aliases.CAUSE}", aliases.HINT, Code.LIMIT_EXCEEDED)
    if not isinstance(document, dict) or not {"applications", "import_path"} & {*document}:
        hint = "Name a file that `serve deploy` reads. Of a RayService, that is its serveConfigV2."
        raise InvalidError(f"{path} is not a Serve config", hint)
    return document
