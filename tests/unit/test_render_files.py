"""Replacing a file in one step, and leaving alone what is not a file."""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from rayfleet._render import write_atomically


def test_a_new_file_follows_the_umask(tmp_path: Path) -> None:
    path = tmp_path / "ray.prom"
    umask = os.umask(0o027)
    try:
        write_atomically(path, "é\n")
    finally:
        os.umask(umask)
    assert path.read_bytes() == b"\xc3\xa9\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert list(tmp_path.iterdir()) == [path]


def test_a_linked_file_keeps_its_link_its_mode_and_its_readers(tmp_path: Path) -> None:
    path, link = tmp_path / "ray.prom", tmp_path / "link"
    path.write_text("old")
    path.chmod(0o604)
    link.symlink_to(path.name)
    with path.open() as reader:
        write_atomically(link, "new")
        assert reader.read() == "old"
    assert link.is_symlink()
    assert path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o604


def test_a_failure_leaves_only_the_old_file(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    path = tmp_path / "ray.prom"
    path.write_text("old")

    def fail(descriptor: int) -> None:
        assert sorted(file.suffix for file in tmp_path.iterdir()) == [".prom", ".tmp"]
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, "new")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_an_error_names_the_file_that_was_asked_for(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError, match=r"absent/ray\.prom"):
        write_atomically(tmp_path / "absent/ray.prom", "new")


def test_a_special_file_is_written_to(tmp_path: Path) -> None:
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_atomically(pipe, "new")
        assert reader.read() == "new"
    assert pipe.is_fifo()


def test_a_log_behind_standard_output_is_added_to(tmp_path: Path) -> None:
    log = tmp_path / "log"
    log.write_text("old ")
    script = "from rayfleet._render import write_atomically; write_atomically('/dev/stdout', 'new')"
    with log.open("a") as stdout:
        subprocess.run([sys.executable, "-c", script], stdout=stdout, check=True)
    assert log.read_text() == "old new"
