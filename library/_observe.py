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

from ..module_utils import accounts, credentials, environments, host, layout, network, services
from ..module_utils.ledger import Ledger

DOCUMENTATION = """
module: _observe
short_description: Look at a host (private to rayfleet)
description: Returns hardware, addresses, ports, accounts, our files and our units.
author: The rayfleet maintainers
"""

_SHOWN = (
    *(layout.RECORD, layout.CLIENT_ENV, layout.HOLD, layout.RULES, layout.LOCK, layout.PEERS),
    *(layout.UNDERWAY, layout.STARTED, layout.RESIZE, layout.MADE),
)
_LISTED = (layout.ETC, layout.APPS, layout.LIBEXEC, str(Path(layout.NODE_PEM).parent))
_SINGLE = (
    *(layout.ETC, layout.OPT, layout.CURRENT, layout.RAY_RUN, layout.UNDO, layout.WORKBENCH),
    *(layout.AUTHORITY, layout.ISSUED, layout.RUN, layout.LIBEXEC, layout.ENVS, *_SHOWN),
    *(layout.TEMP, layout.GCS, layout.BOOTSTRAP, *layout.CACHES),
)


def _files(ledger: Ledger, folders: list[str]) -> dict[str, dict[str, Any]]:
    paths = [
        *map(Path, (*_SINGLE, *folders)),
        *(path for folder in _LISTED for path in Path(folder).glob("*")),
        *Path(layout.UNITS).glob("ray*.service"),
    ]
    return {str(path): _file(path, ledger) for path in paths if os.path.lexists(path)}


def _file(path: Path, ledger: Ledger) -> dict[str, Any]:
    info = path.stat() if path.exists() else path.lstat()
    user, group = accounts.find(pwd.getpwuid, info.st_uid), accounts.find(grp.getgrgid, info.st_gid)
    ours = ledger.owns(path) or str(path) in ledger.folders
    # Others' files may be large, or hold secrets. A backup may have brought the lock and the token.
    is_read = ours or str(path) in (layout.LOCK, layout.TOKEN)
    is_shown = is_read and (str(path) in _SHOWN or path.suffix == ".service")
    return {
        "mode": stat.S_IMODE(info.st_mode),
        "owner": user and user[0],
        "group": group and group[0],
        "link": str(path.readlink()) if path.is_symlink() else None,
        "checksum": host.checksum(path) if is_read else None,
        "text": host.read_text(path) if is_shown else None,
        "ours": ours,
    }


def _environment(env: Path) -> dict[str, Any]:
    manifest = environments.Manifest.of(env)
    made_of = {name: getattr(manifest, name) for name in ("contents", "wheels", "built")}
    return {"packages": environments.packages(env), **made_of}


def _python(command: str | None) -> dict[str, str] | None:
    path = shutil.which(command) if command else None
    if not path:
        return None
    with suppress(host.HostError):
        script = "import sys; print('%d.%d.%d' % sys.version_info[:3])"
        version = host.run(path, "-I", "-S", "-c", script).strip()
        return {"path": os.path.realpath(path), "version": version}
    return None


def _output(program: str, *arguments: str) -> tuple[str | None, str | None]:
    """What it printed, or else how it failed. Neither if the host has no such program."""
    if not shutil.which(program, path=host.ADMIN_PATH):
        return None, None
    try:
        return host.run(program, *arguments, timeout=30), None
    except host.HostError as error:
        return None, str(error)


def _firewall() -> dict[str, Any]:
    sshd = [line.split() for line in (_output("sshd", "-T")[0] or "").splitlines()]
    return {
        "nft": shutil.which("nft", path=host.ADMIN_PATH),
        "table": _output("nft", "list", "table", "inet", "rayfleet")[0],
        "ssh_ports": [int(words[1]) for words in sshd if words[:1] == ["port"]],
    }


def _hardware() -> dict[str, Any]:
    shm = Path("/dev/shm")
    cards, failure = _output("nvidia-smi", "--query-gpu=index,name", "--format=csv,noheader")
    return {
        "machine": platform.machine(),
        "libc": os.confstr("CS_GNU_LIBC_VERSION") if platform.libc_ver()[0] == "glibc" else None,
        "cpus": os.cpu_count(),
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "shm": shutil.disk_usage(shm).total if shm.exists() else 0,
        "nvidia_smi": cards,
        "nvidia_smi_failure": failure,
    }


def _wants_reboot() -> bool | None:
    """None where the system has no way that we know of to say so."""
    if Path("/run/reboot-required").exists():
        return True
    for asking in (("needs-restarting", "-r"), ("zypper", "needs-rebooting")):
        if any(answer := _output(*asking)):
            return answer[1] is not None
    return False if Path("/etc/debian_version").exists() else None


def observe(asked: Mapping[str, Any]) -> dict[str, Any]:
    head, ledger = asked["head_address"], Ledger.load()
    stores = (layout.ENVS, layout.WHEELS, layout.PYTHONS)
    return {
        # Containers may share a boot, but not a network as well.
        "machine": f"{host.boot_id()}/{Path('/proc/self/ns/net').stat().st_ino}",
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
        "accounts": accounts.observe(ledger, asked["users"], asked["groups"]),
        "files": _files(ledger, asked["folders"]),
        "claimed": sorted(path for path in ledger.made if not path.startswith(stores)),
        "free": {path: host.free_bytes(path) for path in (layout.OPT, *asked["folders"])},
        "envs": {env.name: _environment(env) for env in ledger.within(layout.ENVS)},
        "wheels": [path.name for path in ledger.within(layout.WHEELS)],
        "pythons": [path.name for path in ledger.within(layout.PYTHONS)],
        "strangers": [str(p) for f in stores for p in Path(f).glob("*") if not ledger.owns(p)],
        "units": services.states(layout.SERVICE, layout.FIREWALL_SERVICE, *services.app_units()),
        "token_flaw": credentials.token_flaw(),
        "certificate": credentials.certificate_in(layout.NODE_PEM),
        "trusted": credentials.certificate_in(layout.CA_PEM),
        "authority": credentials.certificate_in(layout.AUTHORITY),
        "firewall": _firewall() if asked["firewall"] else None,
        "wants_reboot": _wants_reboot() if asked["reboot"] else None,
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
            "reboot": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    module.exit_json(changed=False, observed=observe(module.params))


if __name__ == "__main__":
    main()
