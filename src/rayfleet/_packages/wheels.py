"""Finding the wheel files of locked versions: in the wheelhouse, the cache or an index."""

import os
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from rayfleet import _digest
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._packages.cache import appearing, cache_folder
from rayfleet._packages.explain import how_to_stock, index_trouble
from rayfleet._packages.lock import Need, Versions
from rayfleet._packages.platform import Platform
from rayfleet._packages.uv import Uv, UvError, without_credentials

_RETRY = "Check ray_pip_index_url and your proxy, and run again; what has arrived is kept."
_GONE = "Put the locked version back on the index, or ask for another in ray_pip_packages."


def gather(need: Need, versions: Versions, uv: Uv, host: str | None) -> list[Path]:
    """The wheel of each of these versions, downloaded if need be."""
    wheelhouse, own = uv.settings.wheelhouse, need.own_by_name
    indexes = [without_credentials(url) for url in uv.indexes]
    folder = wheelhouse or cache_folder("wheels", _digest.short(indexes))
    wanted = {name: version for name, version in versions.items() if name not in own}
    found = _find(folder, wanted, need.platform)
    if not wheelhouse and (lacking := {n: v for n, v in wanted.items() if n not in found}):
        _download_all(lacking, need.platform, uv, folder)
        found = _find(folder, wanted, need.platform)
    if missing := ", ".join(f"{name}=={wanted[name]}" for name in wanted if name not in found):
        message = f"{wheelhouse or 'the index'} has no wheel of {missing} for {need.platform}"
        hint = how_to_stock(wheelhouse) if wheelhouse else _GONE
        raise RefusalError(Finding(Code.WHEEL_MISSING, host, message, hint))
    return [*found.values(), *need.own_wheels]


def _find(folder: Path, versions: Versions, platform: Platform) -> dict[str, Path]:
    releases: dict[tuple[str, Version], list[str]] = defaultdict(list)
    for path in folder.glob("*.whl"):
        with suppress(InvalidWheelFilename):
            releases[parse_wheel_filename(path.name)[:2]].append(path.name)
    best = {name: platform.best_wheel(releases[name, Version(v)]) for name, v in versions.items()}
    return {name: folder / filename for name, filename in best.items() if filename}


def _download_all(versions: Versions, platform: Platform, uv: Uv, folder: Path) -> None:
    try:
        packages = uv.locate(versions, platform)
    except UvError as error:
        message = f"a locked version is no longer on the index ({platform})"
        gone = Finding(Code.WHEEL_MISSING, None, message, _GONE, evidence=error.lines)
        raise RefusalError(index_trouble(error) or gone) from None

    def fetch(package: Mapping[str, Any]) -> None:
        wheels = {_filename(wheel): wheel for wheel in package.get("wheels", ())}
        if filename := platform.best_wheel(wheels):
            _download(wheels[filename], folder / filename, uv.indexes)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fetch, packages))


def _filename(wheel: Mapping[str, Any]) -> str:
    return Path(wheel.get("name") or wheel.get("path") or unquote(urlsplit(wheel["url"]).path)).name


def _download(wheel: Mapping[str, Any], target: Path, indexes: Sequence[str]) -> None:
    url = wheel.get("url") or Path(wheel["path"]).absolute().as_uri()
    try:
        with appearing(target) as partial:
            _save(url, partial, indexes)
            if wheel.get("hashes", {}).get("sha256") not in (None, _digest.of_file(partial)):
                raise OSError("its checksum is not the one that the index lists")
    except OSError as error:
        message = without_credentials(f"cannot download {url}: {error}")
        raise RefusalError(Finding(Code.DOWNLOAD_FAILED, None, message, _RETRY)) from None


def _save(url: str, path: Path, indexes: Sequence[str]) -> None:
    import requests  # slow to import, and most runs download nothing

    source = urlsplit(url)
    if source.scheme == "file":
        shutil.copyfile(unquote(source.path), path)
        return
    logins = (
        (unquote(index.username), unquote(index.password or ""))
        for index in map(urlsplit, indexes)
        if index.username
        and (index.scheme, index.hostname, index.port)
        == (source.scheme, source.hostname, source.port)
    )
    # uv reads SSL_CERT_FILE, so one variable is enough for an index with a private CA.
    trusted = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or True
    login = next(logins, None)
    with requests.get(url, auth=login, verify=trusted, stream=True, timeout=180) as response:
        response.raise_for_status()
        with path.open("wb") as file:
            file.writelines(response.iter_content(1 << 20))
