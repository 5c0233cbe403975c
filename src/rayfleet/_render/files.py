"""Writing a file so that a reader sees the old text or the new, and never a part."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Replace the file at `path`, or the one that it links to, with `text` in UTF-8.

    Devices, pipes and open descriptors such as /dev/stdout are written to, never replaced.
    """
    try:
        _write(Path(path), text.encode())
    except OSError as error:
        # Name the file that was asked for, not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def _write(path: Path, data: bytes) -> None:
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if (descriptor := _descriptor(path)) is not None:
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(data)
    elif old and not stat.S_ISREG(old.st_mode):
        path.write_bytes(data)
    else:
        _replace(path.resolve(), data, old)


def _descriptor(path: Path) -> int | None:
    """The descriptor that `path` names: behind /dev/stdout may be a file that the shell holds."""
    if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return _descriptor(path.parent / path.readlink()) if path.is_symlink() else None


def _replace(path: Path, data: bytes, old: os.stat_result | None) -> None:
    # A textfile collector reads every *.prom, hidden or not.
    temporary = path.with_name(f".rayfleet-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if old:
                with suppress(OSError):  # only root may give a file away
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
