"""Python projects on the controller. What is uv's own in their files is left to uv."""

import subprocess
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import (
    InvalidSdistFilename,
    InvalidWheelFilename,
    canonicalize_name,
    parse_sdist_filename,
    parse_wheel_filename,
)

from rayfleet._declare.values import InvalidError
from rayfleet._declare.wanted import Constraint, Local, Project, PythonRange, Wanted


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InvalidError(f"cannot read {path}: {error}", "Correct the file.") from None


def archive_name(path: Path) -> str | None:
    if path.suffix != ".whl":
        with suppress(InvalidSdistFilename):
            return parse_sdist_filename(path.name)[0]
        return None
    try:
        return parse_wheel_filename(path.name)[0]
    except InvalidWheelFilename as error:
        raise InvalidError(str(error), "Keep the name that the wheel was built with.") from None


def folder(path: Path, extras: tuple[str, ...], marker: str | None) -> Iterator[Wanted]:
    """A project's package. One that is only some scripts has just its dependencies."""
    file, is_legacy = path / "pyproject.toml", (path / "setup.py").exists()
    if not file.exists() and not is_legacy:
        hint = f"List a project's folder, or the wheels in this one as {path.name}/*.whl."
        raise InvalidError(f"{path} has no pyproject.toml or setup.py", hint)
    document = read_toml(file) if file.exists() else {}
    name, limits = _standard(document, file, extras)
    has_code = any((path / code).is_dir() for code in ("src", (name or "src").replace("-", "_")))
    if is_legacy or has_code or "build-system" in document:
        yield Local(name, path, extras, marker)
    else:
        yield Project(name, path, extras)
    yield from () if marker else limits


def dependencies(path: Path, extras: tuple[str, ...]) -> Iterator[Wanted]:
    file = path / "pyproject.toml"
    document = read_toml(file)
    name, limits = _standard(document, file, extras)
    if not name and not (path / "uv.lock").exists():
        hint = "List its folder, or export its dependencies as requirements.txt and list that."
        raise InvalidError(f"{file} has no [project] table with a name", hint)
    is_dynamic = "dependencies" in str(document.get("project", {}).get("dynamic"))
    yield Project(name, path, extras, is_dynamic)
    yield from limits


def _standard(
    document: dict[str, Any], file: Path, extras: Collection[str]
) -> tuple[str | None, list[Wanted]]:
    """The name in the [project] table, and the limits that it puts on Python and on Ray."""
    try:
        project = dict(document.get("project", {}))
        optional = {
            canonicalize_name(extra): lines
            for extra, lines in dict(project.get("optional-dependencies", {})).items()
        }
        chosen = (line for e in extras for line in optional.get(canonicalize_name(e), ()))
        required = list(map(Requirement, [*project.get("dependencies", ()), *chosen]))
        pythons = SpecifierSet(project.get("requires-python", ""))
        name = canonicalize_name(project["name"]) if "name" in project else None
    except (ValueError, TypeError, AttributeError) as error:
        cause = f"{file} has a mistake in [project]: {' '.join(str(error).split())}"
        raise InvalidError(cause, "Correct the file.") from None
    if name and "optional-dependencies" not in project.get("dynamic", ()):
        check_extras(extras, optional, file)
    rays = (r for r in required if canonicalize_name(r.name) == "ray" and r.specifier)
    return name, [
        *python_range(pythons, file),
        *(Constraint("ray", str(r), str(file)) for r in rays),
    ]


def python_range(pythons: SpecifierSet | None, file: Path) -> list[PythonRange]:
    return [PythonRange(str(pythons), str(file))] if pythons else []


def check_extras(asked: Collection[str], known: Collection[str], file: Path) -> None:
    for extra in asked:
        if canonicalize_name(extra) not in known:
            hint = f"Use one of {', '.join(known)}." if known else "Take it out."
            raise InvalidError(f"{file} has no extra {extra}", hint)


def export(lock: Path, extras: Collection[str]) -> bytes:
    """A uv.lock as a requirements file, without its development groups."""
    from uv import find_uv_bin

    done = subprocess.run(
        [
            *(find_uv_bin(), "export", "--frozen", "--offline", "--color=never"),
            *("--format=requirements.txt", "--no-default-groups", f"--project={lock.parent}"),
            *(f"--extra={extra}" for extra in extras),
        ],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd=lock.parent,
    )
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[:500]
        raise InvalidError(f"uv cannot export {lock}: {said}", "Run `uv lock` in its folder.")
    return done.stdout
