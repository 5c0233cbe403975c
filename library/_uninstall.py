"""Removes from a host what rayfleet made there, and nothing else."""

from __future__ import annotations

import grp
import os
import pwd
import shutil
from contextlib import suppress
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import host, services
from ..module_utils.host import ETC, HOME, OPT, UNITS

DOCUMENTATION = """
module: _uninstall
short_description: Remove a Ray node (private to rayfleet)
description: Drains and stops the node, then removes our units, rules, files and account.
author: The rayfleet maintainers
"""

_OURS = {
    Path("/usr/local/bin"): "ray-run",
    Path("/run"): "ray",
    OPT: "envs wheels pythons scratch libexec current undo.json made.json",
    ETC: "token ca tls apps next-key.json lock.json client.env service.env firewall.nft "
    "peers.json node.json",
}


def _paths(units: list[str], made: list[Path]) -> list[Path]:
    # `ray_temp_dir` and `ray_spill_dir` each got a folder of ours inside them.
    scratch = [folder for folder in made if folder.name == "rayfleet"]
    named = [folder / name for folder, names in _OURS.items() for name in names.split()]
    home = [HOME] if HOME in made or _account_is_ours() else [HOME / "tmp", HOME / "gcs"]
    paths = [*(UNITS / unit for unit in units), *scratch, *home, *named]
    return [path for path in paths if os.path.lexists(path)]


def _account_is_ours() -> bool:
    with suppress(KeyError):
        return pwd.getpwnam("ray").pw_gecos == host.ACCOUNT_COMMENT
    return False


def _remove_account() -> None:
    host.run("userdel", "ray")
    with suppress(KeyError):  # userdel takes the group along only if it has no members
        host.run("groupdel", grp.getgrnam("ray").gr_name)


def uninstall(*, dry_run: bool) -> list[str]:
    candidates = (*services.app_units(), "ray.service", "ray-firewall.service")
    units = [unit for unit in candidates if "rayfleet" in (host.read_text(UNITS / unit) or "")]
    made = [Path(folder) for folder in host.read_json(host.MADE) or []]
    if not (units or made or _account_is_ours() or (ETC / "node.json").exists()):
        return []
    paths, has_account = _paths(units, made), _account_is_ours()
    removed = [*map(str, paths), *["the user and group ray"] * has_account]
    if dry_run:
        return removed
    if units:
        host.run("systemctl", "disable", "--now", *units, timeout=90_000)
    for path in paths:
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    for folder in sorted({*made, OPT, ETC}, reverse=True):
        with suppress(OSError):  # one that holds the user's files stays
            folder.rmdir()
    host.run("systemctl", "daemon-reload")
    if has_account:
        _remove_account()
    return removed


def main() -> None:
    module = AnsibleModule(argument_spec={}, supports_check_mode=True)
    try:
        with host.exclusively():
            removed = uninstall(dry_run=module.check_mode)
    except (host.HostError, OSError) as error:
        module.fail_json(f"Could not uninstall: {error}")
    module.exit_json(changed=bool(removed), removed=removed)


if __name__ == "__main__":
    main()
