"""Builds one versioned environment from the wheels that the controller sent."""

from __future__ import annotations

import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import bytecode, environments, host
from ..module_utils.environments import ENVS, PYTHONS, SCRATCH, WHEELS

DOCUMENTATION = """
module: _install
short_description: Build a Python environment for Ray (private to rayfleet)
description: Unpacks the delivery, builds the environment at its final path, and prunes old ones.
author: The rayfleet maintainers
"""

_USES = "rayfleet-uses.txt"
_INSTALL_SECONDS = 3600


def _unpack(delivery: Path, checksums: Mapping[str, str], scratch: Path) -> None:
    with tarfile.open(delivery) as archive:
        for name, expected in checksums.items():
            source = archive.extractfile(name)
            with (scratch / name).open("wb") as target:
                if source:
                    shutil.copyfileobj(source, target, 1 << 20)
            if host.checksum(scratch / name) != expected:
                raise host.HostError(f"{name} was damaged on its way; run the playbook again")
            if name.endswith(".whl"):
                (scratch / name).replace(WHEELS / name)


def _place_python(name: str, scratch: Path) -> None:
    with tarfile.open(scratch / name) as archive:
        # The controller has checked the archive's paths and links.
        archive.extraction_filter = lambda member, _: member
        for member in archive:
            member.uid, member.gid, member.mode = 0, 0, member.mode & 0o755 | 0o444
            archive.extract(member, scratch / "python", numeric_owner=True)
    (scratch / "python").rename(PYTHONS / name)


def _uv(wheels: list[str], scratch: Path) -> Path:
    wheel = next(name for name in wheels if name.startswith("uv-"))
    with zipfile.ZipFile(WHEELS / wheel) as archive:
        member = next(name for name in archive.namelist() if name.endswith("/scripts/uv"))
        uv = Path(archive.extract(member, scratch))
    uv.chmod(0o700)
    return uv


def _build(env: Path, asked: Mapping[str, Any], scratch: Path) -> None:
    uv = (_uv(asked["wheels"], scratch), "--no-config", "--offline", f"--cache-dir={scratch}/cache")
    options: dict[str, Any] = {"env": {"PATH": os.defpath}, "timeout": _INSTALL_SECONDS}
    if environments.packages(env) is None:
        shutil.rmtree(env, ignore_errors=True)
        host.run(*uv, "venv", "--no-project", f"--python={asked['python']}", env, **options)
    (env / _USES).write_text("\n".join([*asked["wheels"], asked["python_archive"] or ""]))
    site = environments.site_packages(env) or env
    (site / environments.HOOK).unlink(missing_ok=True)
    host.run(
        *(*uv, "pip", "install", f"--python={env}/bin/python", "--no-index", "--no-deps"),
        *("--exact", *(WHEELS / name for name in asked["wheels"])),
        **options,
    )
    (env / ".lock").unlink(missing_ok=True)  # uv leaves it writable by anyone
    bytecode.write(env / "bin/python", site, but=asked["uncompiled"], seconds=_INSTALL_SECONDS)
    try:
        host.run(env / "bin/python", "-I", "-c", "import ssl, zlib", user="ray", cwd="/")
    except host.HostError as error:
        raise host.HostError(
            f"the user ray cannot run {asked['python']}; set ray_python to another ({error})"
        ) from None
    host.run("sync", "--file-system", env, timeout=_INSTALL_SECONDS)
    host.write(site / environments.HOOK, environments.HOOK_LINE, 0o644)


def _prune(keep: set[str], needed: set[str]) -> None:
    for env in ENVS.iterdir():
        if env.name in keep:
            needed |= set((host.read_text(env / _USES) or "").split())
        else:
            for hook in env.glob(f"lib/*/site-packages/{environments.HOOK}"):
                hook.unlink()  # first, so that a half-removed one is not taken for whole
            shutil.rmtree(env)
    for path in (*WHEELS.iterdir(), *PYTHONS.iterdir()):
        if path.name not in needed:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def install(asked: Mapping[str, Any], delivery: str | None) -> None:
    for folder in (ENVS, WHEELS, PYTHONS, SCRATCH):
        folder.mkdir(parents=True, exist_ok=True)
    host.OPT.chmod(0o755)
    for leftover in SCRATCH.iterdir():
        shutil.rmtree(leftover)
    keep = {asked["name"], host.CURRENT.resolve().name, *asked["keep"]}
    _prune(keep, {*asked["wheels"], asked["python_archive"]})
    with tempfile.TemporaryDirectory(dir=SCRATCH) as name:
        scratch = Path(name)
        if delivery:
            _unpack(Path(delivery), asked["checksums"], scratch)
        if asked["python_archive"] and not (PYTHONS / asked["python_archive"]).exists():
            _place_python(asked["python_archive"], scratch)
        _build(ENVS / asked["name"], asked, scratch)


def main() -> None:
    module = AnsibleModule(
        {"environment": {"type": "dict", "required": True}, "delivery": {"type": "str"}}
    )
    asked = module.params["environment"]
    try:
        with host.exclusively():
            # Another run may have built it while this one waited for the lock.
            changed = environments.packages(ENVS / asked["name"]) in (None, asked["found"])
            if changed:
                install(asked, module.params["delivery"])
    except (host.HostError, OSError, tarfile.TarError) as error:
        module.fail_json(f"Could not build the environment {asked['name']}: {error}")
    module.exit_json(changed=changed)


if __name__ == "__main__":
    main()
