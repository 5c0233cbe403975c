"""Returns all that a plan needs to know of a host. Changes nothing and returns no secret."""

from __future__ import annotations

import grp
import os
import platform
import pwd
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import environments, host, network, services, tls
from ..module_utils.host import ETC, OPT, UNITS

DOCUMENTATION = """
module: _observe
short_description: Look at a host (private to rayfleet)
description: Returns hardware, addresses, ports, accounts, our files and our units.
author: The rayfleet maintainers
"""

_ADMIN_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
_SHOWN = (".service", ".json", ".nft", "client.env")


def _files(folders: list[str]) -> dict[str, dict[str, Any]]:
    paths = [
        *(ETC, OPT, host.CURRENT, Path("/usr/local/bin/ray-run"), *map(Path, folders)),
        *(path for name in ("*", "apps/*", "tls/*") for path in ETC.glob(name)),
        *(path for name in ("libexec", "libexec/*.py") for path in OPT.glob(name)),
        *UNITS.glob("ray*.service"),
    ]
    return {str(path): _file(path) for path in paths if os.path.lexists(path)}


def _file(path: Path) -> dict[str, Any]:
    info = path.stat() if path.exists() else path.lstat()
    shown = path.name.endswith(_SHOWN) and path != tls.NEXT_KEY
    return {
        "mode": stat.S_IMODE(info.st_mode),
        "owner": _name_of(pwd.getpwuid, info.st_uid),
        "group": _name_of(grp.getgrgid, info.st_gid),
        "link": str(path.readlink()) if path.is_symlink() else None,
        "checksum": host.checksum(path),
        "text": host.read_text(path) if shown else None,
    }


def _name_of(lookup: Any, key: int | str) -> str | None:
    with suppress(KeyError):
        return str(lookup(key)[0])
    return None


def _accounts(users: list[str], groups: list[str]) -> dict[str, Any]:
    uid = members = None
    with suppress(KeyError):
        uid = pwd.getpwnam("ray").pw_uid
    with suppress(KeyError):
        members = grp.getgrnam("ray").gr_mem
    return {
        "service_uid": uid,
        "members": members,
        "ssh_user": os.environ.get("SUDO_USER") or os.environ.get("DOAS_USER"),
        "missing_users": [name for name in users if not _name_of(pwd.getpwnam, name)],
        "missing_groups": [name for name in groups if not _name_of(grp.getgrnam, name)],
    }


def _python(command: str | None) -> dict[str, str] | None:
    path = shutil.which(command) if command else None
    if not path:
        return None
    with suppress(host.HostError):
        script = "import sys; print('%d.%d.%d' % sys.version_info[:3])"
        version = host.run(path, "-I", "-S", "-c", script).strip()
        return {"path": os.path.realpath(path), "version": version}
    return None


def _output(program: str, *arguments: str) -> str | None:
    path = shutil.which(program, path=_ADMIN_PATH)
    with suppress(host.HostError):
        return host.run(path, *arguments, timeout=30) if path else None
    return None


def _firewall() -> dict[str, Any]:
    sshd = [line.split() for line in (_output("sshd", "-T") or "").splitlines()]
    return {
        "nft": shutil.which("nft", path=_ADMIN_PATH),
        "table": _output("nft", "list", "table", "inet", "rayfleet"),
        "ssh_ports": [int(words[1]) for words in sshd if words[:1] == ["port"]],
    }


def _hardware() -> dict[str, Any]:
    shm = Path("/dev/shm")
    return {
        "machine": platform.machine(),
        "libc": os.confstr("CS_GNU_LIBC_VERSION") if platform.libc_ver()[0] == "glibc" else None,
        "cpus": os.cpu_count(),
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "shm": shutil.disk_usage(shm).total if shm.exists() else 0,
        "nvidia_smi": _output("nvidia-smi", "--query-gpu=index,name", "--format=csv,noheader"),
    }


def observe(asked: Mapping[str, Any]) -> dict[str, Any]:
    head = asked["head_address"]
    return {
        "has_systemd": services.has_systemd(),
        "hardware": _hardware(),
        "python": _python(asked["python"]),
        "network": {
            "addresses": network.addresses(),
            "resolved": network.resolve(asked["resolve"]) if asked["resolve"] else [],
            "ssh_arrival": network.ssh_arrival(),
            "route_source": network.source_towards(head) if head else network.default_source(),
        },
        "listeners": network.listeners(asked["ports"]),
        "accounts": _accounts(asked["users"], asked["groups"]),
        "files": _files(asked["folders"]),
        "free": {path: host.free_bytes(Path(path)) for path in (str(OPT), *asked["folders"])},
        "envs": {env.name: environments.packages(env) for env in environments.ENVS.glob("*")},
        "wheels": sorted(path.name for path in environments.WHEELS.glob("*.whl")),
        "pythons": sorted(path.name for path in environments.PYTHONS.glob("*")),
        "units": services.states("ray.service", "ray-firewall.service", *services.app_units()),
        "started_with": host.read_json(Path("/run/ray/started.json")) or {},
        "certificate": tls.certificate_in(tls.NODE),
        "trusted": tls.certificate_in(tls.TRUSTED),
        "authority": tls.certificate_in(tls.AUTHORITY),
        "firewall": _firewall() if asked["firewall"] else None,
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "python": {"type": "str"},
            "head_address": {"type": "str"},
            "resolve": {"type": "str"},
            "ports": {"type": "list", "elements": "int", "default": []},
            "users": {"type": "list", "elements": "str", "default": []},
            "groups": {"type": "list", "elements": "str", "default": []},
            "folders": {"type": "list", "elements": "str", "default": []},
            "firewall": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    module.exit_json(changed=False, observed=observe(module.params))


if __name__ == "__main__":
    main()
