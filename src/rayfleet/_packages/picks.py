"""What uv chose for a package: an entry of the pylock.toml that it writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from rayfleet._host.frozen import frozen


@frozen
class File:
    url: str
    sha256: str | None = None

    @property
    def name(self) -> str:
        return Path(unquote(urlsplit(self.url).path)).name

    @property
    def path(self) -> Path | None:
        """Set if it is on the controller."""
        return Path(unquote(urlsplit(self.url).path)) if self.url.startswith("file:") else None


@frozen
class Commit:
    url: str
    ref: str | None
    """The branch or tag that was asked for."""
    id: str


@frozen
class Pick:
    """The release of a package that uv picked: its wheels, or a source to build one from."""

    name: str
    version: str | None
    """Unknown for a folder."""
    wheels: tuple[File, ...] = ()
    source: File | Commit | Path | None = None
    subdirectory: str = ""
    is_direct: bool = False
    """It was asked for by its address, and no index vouches for its version."""

    @classmethod
    def of(cls, entry: Mapping[str, Any], folder: Path) -> Self:
        def address(place: Mapping[str, Any]) -> str:
            return str(place.get("url") or (folder / place["path"]).resolve().as_uri())

        def file(place: Mapping[str, Any]) -> File:
            return File(address(place), place.get("hashes", {}).get("sha256"))

        name, version = entry["name"], entry.get("version")
        if vcs := entry.get("vcs"):
            commit = Commit(address(vcs), vcs.get("requested-revision"), vcs["commit-id"])
            return cls(name, version, (), commit, vcs.get("subdirectory", ""), is_direct=True)
        if directory := entry.get("directory"):
            return cls(name, None, (), (folder / directory["path"]).resolve(), is_direct=True)
        if archive := entry.get("archive"):
            if file(archive).name.endswith(".whl"):
                return cls(name, version, (file(archive),), is_direct=True)
            inner = archive.get("subdirectory", "")
            return cls(name, version, (), file(archive), inner, is_direct=True)
        if wheels := tuple(map(file, entry.get("wheels", ()))):
            return cls(name, version, wheels)
        return cls(name, version, (), file(entry["sdist"]) if "sdist" in entry else None)
