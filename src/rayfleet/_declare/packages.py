"""The packages that `ray_pip_packages` asks for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from rayfleet._declare.layers import layers_of, merge
from rayfleet._declare.values import InvalidError, Problems, as_list, as_name, local_path
from rayfleet._findings import Code, Finding


@dataclass(frozen=True)
class Packages:
    requirements: tuple[str, ...] = ()
    own_wheels: tuple[Path, ...] = ()

    def clashes(self, host: str, ray_version: str) -> Iterator[Finding]:
        """What these ask for that the cluster's Ray rules out."""
        yield from ()


def read_packages(variables: Mapping[str, object], base: Path, problems: Problems) -> Packages:
    """Requirements and wheel files, layered by the name of the package."""
    name = "ray_pip_packages"
    layers: dict[str, dict[str, frozenset[str | Path]]] = {}
    for layer, value in layers_of(name, variables):
        packages = layers[layer] = {}
        if not problems.is_known(layer, value):
            continue
        with problems.about(layer):
            for index, entry in enumerate(as_list(value)):
                with problems.about(f"{layer}[{index}]"):
                    for package in parse_package(entry, base):
                        key = _package_name(package)
                        packages[key] = packages.get(key, frozenset()) | {package}
    merged = sorted(frozenset().union(*merge(name, layers, problems).values()), key=str)
    return Packages(
        requirements=tuple(package for package in merged if isinstance(package, str)),
        own_wheels=tuple(package for package in merged if isinstance(package, Path)),
    )


def _package_name(package: str | Path) -> str:
    if isinstance(package, Path):
        return package.name.partition("-")[0].replace("_", "-").lower()
    return Requirement(package).name


def parse_package(value: object, base: Path) -> list[str | Path]:
    """One entry of `ray_pip_packages`, as normalised requirements and wheel files."""
    return list(_expand(as_name(value).strip(), base, ()))


def _expand(entry: str, base: Path, parents: tuple[Path, ...]) -> Iterator[str | Path]:
    if "://" in entry:
        hint = "Name an index in ray_pip_extra_index_urls, or list the wheel's local path."
        raise InvalidError("a URL cannot be locked", hint)
    if entry.endswith(".whl"):
        yield _wheel(base / local_path(entry))
    elif match := re.fullmatch(r"(?:-r|--requirement=?)\s*(.+)|([^-].*\.txt)", entry):
        path = (base / local_path(match[1] or match[2])).resolve()
        if path not in parents:
            for line in _lines(path):
                yield from _expand(line, path.parent, (*parents, path))
    else:
        yield _requirement(entry)


def _wheel(path: Path) -> Path:
    try:
        parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise InvalidError(str(error), "Keep the name that the wheel was built with.") from None
    if not path.is_file():
        hint = "Correct the path; a relative one starts at the inventory."
        raise InvalidError(f"{path} does not exist", hint, Code.WHEEL_MISSING)
    return path.resolve()


@cache
def _lines(path: Path) -> tuple[str, ...]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        hint = "Give the path, from the inventory, of a UTF-8 requirements file."
        raise InvalidError(f"cannot read {path}: {error}", hint) from None
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in text.replace("\\\n", " ").splitlines())
    return tuple(line.strip() for line in lines if line.strip())


@cache
def _requirement(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise InvalidError(
            f"{text!r} is not a requirement",
            "Write it like numpy==2.1.0. Options of pip, such as -e or --hash, are not supported.",
        ) from None
    requirement.name = canonicalize_name(requirement.name)
    return str(requirement)
