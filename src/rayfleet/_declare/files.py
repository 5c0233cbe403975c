"""Models and data: where each comes from, and which hosts and apps have it."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import field, replace
from pathlib import Path
from urllib.parse import urlsplit

from packaging.version import Version

from rayfleet import _digest
from rayfleet._declare.commands import within
from rayfleet._declare.software import FIRST_WITH_RESIZING
from rayfleet._declare.values import (
    InvalidError,
    as_list,
    as_map,
    as_text,
    local_path,
    matching,
    one_of,
)
from rayfleet._findings import Code, Finding, nearest, some_of
from rayfleet._host.frozen import frozen
from rayfleet._host.wire.files import NAME

_MODEL = re.compile(r"hf://(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?", re.ASCII)
_SOURCES = "Give a path on this machine, an https:// URL, or hf://OWNER/REPO@REVISION."
_key = one_of("source", "sha256", "include", "token")
_name = matching(NAME, "Use up to 63 letters, digits and . _ -, beginning with no punctuation.")
_sha256 = matching(r"[0-9a-fA-F]{64}", "Give the 64 digits that `sha256sum` prints, in quotes.")
_token = matching(r"\s*[!-~]+\s*", "Give the token alone, with no spaces in it.")


@frozen
class Model:
    """A repository on Hugging Face."""

    repository: str
    revision: str

    def __str__(self) -> str:
        return f"hf://{self.repository}@{self.revision}"


@frozen
class Source:
    origin: Path | Model | str = field(default="", repr=False)
    """Text is a URL, which may hold a secret."""
    sha256: str | None = None
    include: tuple[str, ...] = ()
    token: str | None = field(default=None, repr=False)
    checksum: str = ""
    """Names this, less its credentials and its path, which differ between controllers."""

    def without_secrets(self) -> "Source":
        return replace(self, origin="" if isinstance(self.origin, str) else self.origin, token=None)


def parse_name(key: object) -> str:
    if "_group_" in (name := _name(key)):
        raise InvalidError("the name collides with Ray's placement groups", "Rename it.")
    return name


def parse_source(_: str, value: object) -> Source:
    if isinstance(value, str) and "{" not in value:
        raise InvalidError("each entry is a map", "Write it like NAME: {source: ...}.")
    given = {_key(key): item for key, item in as_map(value).items()}
    given = {key: item for key, item in given.items() if item not in (None, "")}
    if "source" not in given:
        raise InvalidError("it has no source", _SOURCES)
    with within("source"):
        source = Source(_origin(as_text(given["source"])))
    with within("include"):
        source = replace(source, include=tuple(sorted(map(as_text, as_list(given.get("include"))))))
        if source.include and isinstance(source.origin, str):
            raise InvalidError("a URL is one file", "Take it out.")
    with within("sha256"):
        if "sha256" in given and isinstance(source.origin, Model):
            raise InvalidError("it is for a single file", "Name a commit as the revision instead.")
        if "sha256" in given:
            source = replace(source, sha256=_sha256(given["sha256"]).lower())
    with within("token"):
        if "token" in given and isinstance(source.origin, Path):
            raise InvalidError("a path needs none", "Take it out.")
        if "token" in given:
            source = replace(source, token=_token(given["token"]).strip())
    place = (
        "" if isinstance(source.origin, Path) else re.sub(r"://[^/]*@", "://", str(source.origin))
    )
    return replace(source, checksum=_digest.short(place, source.sha256, source.include))


def _origin(text: str) -> Path | Model | str:
    if match := _MODEL.fullmatch(text):
        return Model(match[1], match[2] or "main")
    if "://" not in text:
        return local_path(text)
    try:
        parts = urlsplit(text)
        is_url = parts.scheme == "https" and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url or re.search(r"\s", text):
        raise InvalidError("rayfleet cannot fetch from there", _SOURCES)
    return text


def anchored(sources: Mapping[str, Source | None], base: Path) -> dict[str, Source | None]:
    """With paths that start at `base`. A link keeps its name, which a single file is given."""
    placed = dict(sources)
    for name, source in sources.items():
        if source and isinstance(source.origin, Path):
            path = base / source.origin
            placed[name] = replace(source, origin=Path(os.path.realpath(path.parent), path.name))
    return placed


def check(
    by_host: Mapping[str, Mapping[str, Source | None]], ray_version: str
) -> Iterator[Finding]:
    """What is wrong with the hosts' `ray_files`, taken together."""
    first: dict[str, tuple[str, Source]] = {}
    for host, sources in by_host.items():
        for name, source in sources.items():
            if source and name not in first:
                first[name] = host, source
            elif source and source != first[name][1]:
                message = f"ray_files[{name}] is another thing here than on {first[name][0]}"
                hint = "A name means one thing in a cluster: rename one, or make them agree."
                yield Finding(Code.SETTING_DISAGREES, host, message, hint, subject=name)
    for name, (host, source) in first.items():
        if isinstance(source.origin, Path) and not os.path.exists(source.origin):  # noqa: PTH110
            message = f"ray_files[{name}]: this machine has no {source.origin}"
            hint = "Correct the source; a relative path starts at the inventory."
            yield Finding(Code.VALUE_INVALID, host, message, hint, "warning", subject=name)
    if first and Version(ray_version) < FIRST_WITH_RESIZING:
        message = f"ray_files: Ray {ray_version} cannot add a resource to a running node"
        yield Finding(Code.VALUE_INVALID, None, message, f"Use Ray {FIRST_WITH_RESIZING} or later.")


def check_app(
    app: str, wanted: Collection[str], hosts: Collection[Collection[str]]
) -> Iterator[Finding]:
    """Whether any of the hosts, each given by the names that it has, can run the app."""
    known = sorted({name for names in hosts for name in names})
    for name in sorted(set(wanted) - set(known)):
        guess = nearest(name, known)
        hint = f"Did you mean {guess}?" if guess else "Declare it for the hosts that are to run it."
        message = f"ray_apps: {app}: files: no host has {name} in its ray_files"
        yield Finding(Code.VALUE_INVALID, None, message, hint, subject=app)
    if (
        wanted
        and set(wanted) <= set(known)
        and not any(set(wanted) <= set(names) for names in hosts)
    ):
        message = f"ray_apps: {app}: files: no one host has all of {some_of(sorted(wanted))}"
        yield Finding(Code.VALUE_INVALID, None, message, "Give some hosts all.", subject=app)
