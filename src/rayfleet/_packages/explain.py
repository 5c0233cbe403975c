"""What uv's failure to resolve means to someone who wrote an inventory."""

import re
from pathlib import Path

from rayfleet._declare.spec import Settings
from rayfleet._findings import Code, Finding
from rayfleet._packages.bundle import is_bundle
from rayfleet._packages.lock import Versions
from rayfleet._packages.platform import Platform
from rayfleet._packages.uv import UvError

Verdict = tuple[Code, str, str]

AGREE = "Hosts share one version of each package: make their ray_pip_packages agree."
_PACKAGE = r"(?P<what>(?<![\w.-])(?P<name>[a-z0-9][\w.-]*)(\[\S*\])?([=<>!~]\S+)?)"
_NO_WHEEL = re.compile(rf"{_PACKAGE} (has|have) no (usable )?wheels")
_OTHER_PYTHON = re.compile(rf"{_PACKAGE} (requires?|depends? on) Python")
_NO_PACKAGE = re.compile(rf"{_PACKAGE} was not found in")
_NO_VERSION = re.compile(rf"no versions? of {_PACKAGE}")
_TOO_FEW = re.compile(rf"only {_PACKAGE} is available")
_INDEX_TROUBLES: dict[str, Verdict] = {
    r"40[13] (Unauthorized|Forbidden)": (
        Code.DOWNLOAD_FAILED,
        "the package index refuses access",
        "Correct the user and password in ray_pip_index_url or ray_pip_extra_index_urls.",
    ),
    r"Failed to fetch|error sending request": (
        Code.DOWNLOAD_FAILED,
        "the package index did not answer",
        "Check ray_pip_index_url and your proxy, or use ray_wheelhouse.",
    ),
    r"invalid value .* for '--(default-)?index": (
        Code.VALUE_INVALID,
        "the address of a package index is not a URL",
        "Correct it. In a password, write / as %2F, # as %23 and ? as %3F.",
    ),
}


def unresolved(
    error: UvError, settings: Settings, platform: Platform, host: str | None, held: Versions
) -> Finding:
    """With no host, all hosts' packages were tried together. The lock insisted on `held`."""
    if finding := index_trouble(error):
        return finding
    if host is None:
        code, cause, hint = Code.PACKAGES_UNRESOLVED, "the hosts' packages conflict", AGREE
    else:
        code, cause, hint = _package_trouble(error.sentence, settings, held)
    return Finding(code, host, f"{cause} ({platform})", hint, evidence=error.lines)


def how_to_stock(wheelhouse: Path) -> str:
    if is_bundle(wheelhouse):
        return "Make a new bundle. Without --platform, `rayfleet bundle` follows the head's lock."
    return "Add the wheel, or make a new folder with `rayfleet bundle`."


def index_trouble(error: UvError) -> Finding | None:
    """The finding, if the fault is with an index and not with a package."""
    for pattern, (code, cause, hint) in _INDEX_TROUBLES.items():
        if re.search(pattern, error.sentence):
            return Finding(code, None, cause, hint, evidence=error.lines)
    return None


def _package_trouble(said: str, settings: Settings, held: Versions) -> Verdict:
    unfit = _NO_WHEEL.search(said) or _OTHER_PYTHON.search(said)
    absent = _NO_PACKAGE.search(said) or _NO_VERSION.search(said)
    if settings.wheelhouse and (lacking := unfit or absent or _TOO_FEW.search(said)):
        what = lacking["name"] if lacking.re is _TOO_FEW else lacking["what"]
        cause = f"{settings.wheelhouse} has no suitable wheel of {what}"
        return Code.WHEEL_MISSING, cause, how_to_stock(settings.wheelhouse)
    if unfit:
        return _unfit(unfit, settings, held)
    hint = "Correct ray_pip_packages, or add its index to ray_pip_extra_index_urls."
    if absent and absent["name"] == "ray":
        hint = "Correct ray_version or ray_pip_index_url."
    if absent:
        return Code.PACKAGES_UNRESOLVED, f"no index has {absent['what']}", hint
    hint = "Correct ray_pip_packages or ray_version."
    return Code.PACKAGES_UNRESOLVED, "the packages cannot be resolved", hint


def _unfit(package: re.Match[str], settings: Settings, held: Versions) -> Verdict:
    name = package["name"]
    if name == "ray":
        hint = "Set ray_python to a version that this Ray is built for."
        return Code.PYTHON_UNUSABLE, f"Ray {settings.version} has no wheel for this host", hint
    if package.re is _OTHER_PYTHON:
        hint = "Ask for another version of it, or set ray_python."
        return Code.PACKAGES_UNRESOLVED, f"{package['what']} needs another Python", hint
    if name in held:
        hint = "The lock holds that version: ask in ray_pip_packages for one that has a wheel."
        return Code.WHEEL_MISSING, f"{name}=={held[name]} has no wheel", hint
    hint = "Nothing is compiled on hosts: build it with `pip wheel` and list the .whl file."
    return Code.WHEEL_MISSING, f"{package['what']} has no wheel", hint
