"""Finding the wheel files of locked versions: in the wheelhouse, the cache or an index."""

import shutil
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from rayfleet import _digest
from rayfleet._declare.spec import Settings
from rayfleet._findings import Code, Finding, RefusalError
from rayfleet._packages.cache import appearing, cache_folder
from rayfleet._packages.lock import Need, Versions
from rayfleet._packages.platform import Platform
from rayfleet._packages.uv import Uv, UvError, without_credentials

_RETRY = "Check ray_pip_index_url and your proxy, and run again; what has arrived is kept."


def gather(need: Need, versions: Versions, uv: Uv, host: str | None) -> list[Path]:
    settings = uv.settings
    indexes = [without_credentials(url) for url in _indexes(settings)]
    folder = settings.wheelhouse or cache_folder("wheels", _digest.short(indexes))
    wanted = {name: version for name, version in versions.items() if name not in need.own_by_name}
    found = _find(folder, wanted, need.platform)
    if not settings.wheelhouse and len(found) < len(wanted):
        _download_all(
            {n: v for n, v in wanted.items() if n not in found}, need.platform, uv, folder
        )
        found = _find(folder, wanted, need.platform)
    if missing := [f"{name}=={wanted[name]}" for name in wanted if name not in found]:
        message = f"{folder} has no wheel of {', '.join(missing)} for {need.platform}"
        hint = "Add those wheels, or make a new folder with `rayfleet bundle`."
        raise RefusalError(Finding(Code.WHEEL_MISSING, host, message, hint))
    return [*found.values(), *need.own_wheels]


def _indexes(settings: Settings) -> list[str]:
    return [url for url in (settings.index_url, *settings.extra_index_urls) if url]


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
        message = "the locked versions cannot be found on the index"
        raise RefusalError(
            Finding(Code.DOWNLOAD_FAILED, None, message, _RETRY, evidence=error.lines)
        ) from None

    def fetch(package: Mapping[str, Any]) -> None:
        wheels = {_filename(wheel): wheel for wheel in package.get("wheels", ())}
        if filename := platform.best_wheel(wheels):
            _download(wheels[filename], folder / filename, uv.settings)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fetch, packages))


def _filename(wheel: Mapping[str, Any]) -> str:
    return Path(wheel.get("name") or wheel.get("path") or unquote(urlsplit(wheel["url"]).path)).name


def _download(wheel: Mapping[str, Any], target: Path, settings: Settings) -> None:
    url = wheel.get("url") or Path(wheel["path"]).absolute().as_uri()
    try:
        with appearing(target) as partial:
            _save(url, partial, settings)
            if wheel.get("hashes", {}).get("sha256") not in (None, _digest.of_file(partial)):
                raise OSError("its checksum is not the one that the index lists")
    except OSError as error:
        message = without_credentials(f"cannot download {url}: {error}")
        raise RefusalError(Finding(Code.DOWNLOAD_FAILED, None, message, _RETRY)) from None


def _save(url: str, path: Path, settings: Settings) -> None:
    import requests  # slow to import, and most runs download nothing

    source = urlsplit(url)
    if source.scheme == "file":
        shutil.copyfile(unquote(source.path), path)
        return
    logins = (
        (unquote(index.username), unquote(index.password or ""))
        for index in map(urlsplit, _indexes(settings))
        if index.username
        and (index.scheme, index.hostname, index.port)
        == (source.scheme, source.hostname, source.port)
    )
    with requests.get(url, auth=next(logins, None), stream=True, timeout=180) as response:
        response.raise_for_status()
        with path.open("wb") as file:
            file.writelines(response.iter_content(1 << 20))
