"""Write the inventory's files: all of them or none, and never over anything."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from rayfleet._findings import Code, Finding, RefusalError

_TARGETS = (
    "ansible.cfg",
    # Of `all`, `all.yml` and `all.yaml`, Ansible reads only the first that it finds.
    *(
        f"group_vars/{group}{suffix}"
        for group in ("all", "ray_head", "ray_worker")
        for suffix in ("", ".yml", ".yaml", ".json")
    ),
)
# Ansible reads everything else in an inventory folder as a list of hosts.
_SKIPPED_NAMES = ("group_vars", "host_vars", "vars_plugins")
_SKIPPED_ENDINGS = ("~", ".bak", ".cfg", ".md", ".orig", ".retry", ".rst", ".swp", ".txt")


def obstacles(folder: Path) -> Iterator[Finding]:
    """What stands in the way of making `folder` an inventory."""
    try:
        entries = sorted(folder.iterdir()) if folder.exists() else []
        taken = [path for name in _TARGETS if (path := folder / name).exists()]
    except OSError as error:
        yield _unusable(folder, error)
        return
    taken += [entry for entry in entries if _is_hosts_file(entry)]
    for path in taken:
        yield _obstacle(f"{path} already exists, and init overwrites nothing")
    if strays := [e.name for e in entries if e not in taken and _is_read_by_ansible(e)]:
        yield _obstacle(
            f"{folder} holds {', '.join(strays)}, which Ansible would read as part of the inventory"
        )


def write_new(folder: Path, files: Mapping[str, str]) -> tuple[Path, ...]:
    paths = {folder / name: text for name, text in files.items()}
    try:
        with ExitStack() as undo:
            for path, text in paths.items():
                for parent in reversed(path.parents):
                    if not parent.exists():
                        parent.mkdir()
                        undo.callback(parent.rmdir)
                with path.open("x", encoding="utf-8") as file:
                    undo.callback(path.unlink)
                    file.write(text)
            undo.pop_all()
    except OSError as error:
        raise RefusalError(_unusable(folder, error)) from error
    return tuple(paths)


def _is_hosts_file(entry: Path) -> bool:
    return entry.stem == "hosts" and _is_read_by_ansible(entry)


def _is_read_by_ansible(entry: Path) -> bool:
    name = entry.name
    return not (name.startswith(".") or name in _SKIPPED_NAMES or name.endswith(_SKIPPED_ENDINGS))


def _obstacle(message: str) -> Finding:
    return Finding(Code.VALUE_INVALID, None, message, "name a new or empty folder")


def _unusable(folder: Path, error: OSError) -> Finding:
    message = f"cannot write {error.filename or folder}: {error.strerror}"
    return Finding(Code.VALUE_INVALID, None, message, "name a folder that you may write to")
