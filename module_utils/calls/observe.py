"""Returns all that a plan needs to know of a host. Changes nothing and returns no secret."""

from __future__ import annotations

import grp
import os
import platform
import pwd
import shutil
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import (
    accounts,
    apps,
    copies,
    credentials,
    environments,
    host,
    layout,
    network,
    services,
    shares,
    store,
    system,
)
from ..ledger import Ledger

_SHOWN = (
    *(
        layout.RECORD,
        layout.CLIENT_ENV,
        layout.HOLD,
        layout.RULES,
        layout.FIREWALL_DROPIN,
        layout.LOCK,
        layout.PEERS,
    ),
    *(layout.UNDERWAY, layout.STARTED, layout.RESIZE, layout.MADE, layout.HEADS),
)
_LISTED = (
    layout.ETC,
    layout.APPS,
    layout.LIBEXEC,
    layout.VALKEYS,
    str(Path(layout.NODE_PEM).parent),
)
_SINGLE = (
    *(layout.ETC, layout.OPT, layout.CURRENT, layout.RAY_RUN, layout.UNDO, layout.WORKBENCH),
    *(layout.AUTHORITY, layout.ISSUED, layout.RUN, layout.LIBEXEC, layout.ENVS, *_SHOWN),
    *(layout.STORE, layout.HEAD_TEMP, layout.LEADING, layout.COPIES),
    *(layout.TEMP, layout.GCS, layout.BOOTSTRAP, *layout.CACHES),
)


def _files(ledger: Ledger, folders: Sequence[str]) -> dict[str, dict[str, Any]]:
    paths = [
        *map(Path, (*_SINGLE, *folders)),
        *(path for folder in _LISTED for path in Path(folder).glob("*")),
        *Path(layout.ENVS).glob(f"*/lib/*/site-packages/{layout.PROFILING_HOOK}"),
        *(path for path in Path(layout.UNITS).glob("ray*.*") if not path.is_dir()),
    ]
    return {str(path): _file(path, ledger) for path in paths if os.path.lexists(path)}


def _file(path: Path, ledger: Ledger) -> dict[str, Any]:
    info = path.stat() if path.exists() else path.lstat()
    user, group = accounts.find(pwd.getpwuid, info.st_uid), accounts.find(grp.getgrgid, info.st_gid)
    ours = ledger.owns(path) or str(path) in ledger.folders
    # Others' files may be large, or hold secrets. A backup may have brought the lock and the token.
    is_read = ours or str(path) in (layout.LOCK, layout.TOKEN)
    is_shown = is_read and (str(path) in _SHOWN or str(path.parent) == layout.UNITS)
    return {
        "mode": stat.S_IMODE(info.st_mode),
        "owner": user and user[0],
        "group": group and group[0],
        "link": str(path.readlink()) if path.is_symlink() else None,
        "checksum": host.checksum(path) if is_read else None,
        "text": host.read_text(path) if is_shown else None,
        "ours": ours,
        "modified": info.st_mtime,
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


def _hardware(slices: bool) -> dict[str, Any]:
    shm = Path("/dev/shm")
    cards, failure = system.ask("nvidia-smi", "--query-gpu=index,name", "--format=csv,noheader")
    return {
        "machine": platform.machine(),
        "libc": os.confstr("CS_GNU_LIBC_VERSION") if platform.libc_ver()[0] == "glibc" else None,
        "cpus": os.cpu_count(),
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "shm": shutil.disk_usage(shm).total if shm.exists() else 0,
        "nvidia_smi": cards,
        "nvidia_smi_list": system.ask("nvidia-smi", "-L")[0] if slices else None,
        "nvidia_smi_failure": failure,
    }


def observe(
    *,
    python: str | None = None,
    head_address: str | None = None,
    resolve: str | None = None,
    ports: Sequence[int] = (),
    users: Sequence[str] = (),
    groups: Sequence[str] = (),
    uid: int | None = None,
    folders: Sequence[str] = (),
    packages: Sequence[str] = (),
    markers: Mapping[str, str] | None = None,
    schedules: Sequence[str] = (),
    slices: bool = False,
    firewall: bool = False,
    reboot: bool = False,
) -> dict[str, Any]:
    """A head that only serves a role's other hosts is asked nothing in particular."""
    ledger = Ledger.load()
    source = network.source_towards(head_address) if head_address else network.default_source()
    stores = (layout.ENVS, layout.WHEELS, layout.PYTHONS)
    return {
        # Containers may share a boot, but not a network as well.
        "machine": f"{host.boot_id()}/{Path('/proc/self/ns/net').stat().st_ino}",
        "has_systemd": services.has_systemd(),
        "hardware": _hardware(slices),
        "python": _python(python),
        "network": {
            "addresses": network.addresses(),
            "resolved": network.resolve(resolve) if resolve else [],
            "ssh_arrival": next(iter(network.ssh_session()[2:]), None),
            "route_source": source,
        },
        "listeners": network.listeners(ports),
        "accounts": accounts.observe(ledger, users, groups, uid),
        "missing_packages": system.unproven_packages(packages),
        "other_pythons": system.pythons(),
        "shares": {
            path: shares.observe(marker, groups) for path, marker in (markers or {}).items()
        },
        "files": _files(ledger, folders),
        "claimed": sorted(path for path in ledger.made if not path.startswith(stores)),
        "free": {path: host.free_bytes(path) for path in (layout.OPT, *folders)},
        "envs": {env.name: _environment(env) for env in ledger.within(layout.ENVS)},
        "wheels": [path.name for path in ledger.within(layout.WHEELS)],
        "pythons": [path.name for path in ledger.within(layout.PYTHONS)],
        "strangers": [str(p) for f in stores for p in Path(f).glob("*") if not ledger.owns(p)],
        "units": services.states(
            layout.SERVICE, layout.FIREWALL_SERVICE, *services.app_units(), *services.other_units()
        ),
        "copies": copies.listed(layout.COPIES) if ledger.owns(layout.COPIES) else [],
        "bad_schedules": [text for text in schedules if not apps.is_schedule(text)],
        "beacons": store.beacons() if store.primary() else {},
        "primary": store.primary(),
        "token_flaw": credentials.token_flaw(),
        "certificate": credentials.certificate_in(layout.NODE_PEM),
        "trusted": credentials.certificate_in(layout.CA_PEM),
        "authority": credentials.certificate_in(layout.AUTHORITY),
        "firewall": system.firewall() if firewall else None,
        "wants_reboot": system.wants_reboot() if reboot else None,
    }
