"""Hosts' disks, saved as read-only overlay layers that last as long as the lab."""

import json
import tempfile
from pathlib import Path

from lab.host import Host
from lab.image import FLAVOURS, image
from lab.system import DISKS, RUN, LabError, run

_LAYERS = DISKS / ".layers"
_CATALOGUE = RUN / "disks.json"
# What a deploy has put on a host before it configures anything.
_INSTALLED = (
    *(f"etc/{name}" for name in ("passwd", "group", "shadow", "gshadow")),
    *(f"opt/ray/{name}" for name in ("envs", "wheels", "made.json")),
)


def saved() -> dict[str, list[str]]:
    """Each saved disk's layers, from the top down to the image."""
    return json.loads(_CATALOGUE.read_text()) if _CATALOGUE.exists() else {}


def of(disk: str) -> list[str]:
    """The layers of a flavour or of a saved disk."""
    if disk in FLAVOURS:
        return [str(image(disk))]
    if disk not in (disks := saved()):
        raise LabError(f"no such disk: {disk}; there are {', '.join([*FLAVOURS, *disks])}")
    return disks[disk]


def save(name: str, hosts: list[Host]) -> None:
    """Take the disks of hosts that are off, as NAME/HOST.

    If the first host began bare and has Ray now, NAME/installed is a bare disk with that host's
    account and environments.
    """
    disks = {}
    for host in hosts:
        top = (host.folder / "upper").replace(_new_layer())
        disks[f"{name}/{host.name}"] = [str(top), *host.layers]
    top_of_first, *below = disks[f"{name}/{hosts[0].name}"]
    if len(below) == 1 and all(Path(top_of_first, path).exists() for path in _INSTALLED):
        layer = _new_layer()
        run("env", "-C", top_of_first, "cp", "--archive", "--link", "--parents", *_INSTALLED, layer)
        disks[f"{name}/installed"] = [str(layer), *below]
    _CATALOGUE.write_text(json.dumps(saved() | disks))


def _new_layer() -> Path:
    """Never one that exists, since other disks may rest on that."""
    _LAYERS.mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(dir=_LAYERS))
