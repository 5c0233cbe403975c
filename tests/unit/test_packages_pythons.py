"""Pythons that are put on hosts: through the real uv from a mirror, or from an archive."""

import tarfile

import pytest

from rayfleet._declare.software import PythonArchive, PythonVersion
from rayfleet._findings import Code
from tests.unit.package_site import controller, pack, python_files, refusal

__all__ = ["controller"]


def fetch(controller, version, machine="x86_64"):
    supply = controller.supply()
    build = supply.python(PythonVersion(version), machine, "host")
    archive = supply.archive(build)
    controller.stored = supply.lock.to_json()
    return build, archive


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_a_version_comes_from_the_mirror_once(controller, machine):
    controller.mirror_pythons("3.12.7", "3.12.8")
    controller.configure(python_mirror=controller.index.lock_up())
    build, archive = fetch(controller, "3.12", machine)
    assert (build.version, build.machine) == ("3.12.8", machine)
    with tarfile.open(archive) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}
    assert files[build.executable] == python_files("3.12.8", machine)[build.executable]
    [sysconfig] = (content for name, content in files.items() if "_sysconfigdata" in name)
    assert b'"prefix": "/install"' in sysconfig

    controller.index.requests.clear()
    assert fetch(controller, "3.12", machine) == (build, archive)
    assert controller.index.requests == []


def test_a_minor_version_stays_at_the_release_that_was_locked(controller):
    controller.mirror_pythons("3.12.7")
    fetch(controller, "3.12")
    controller.mirror_pythons("3.12.7", "3.12.8")
    controller.empty_caches()
    assert fetch(controller, "3.12", "aarch64")[0].version == "3.12.7"
    assert fetch(controller, "3.12.8")[0].version == "3.12.8"


@pytest.mark.parametrize("version", ["3.30", "3.12.99"])
def test_an_unknown_version_is_bad_input(controller, version):
    controller.mirror_pythons("3.12.8")
    finding = refusal(fetch, controller, version)
    assert finding.code is Code.PYTHON_UNUSABLE
    assert finding.message == f"ray_python = '{version}': uv knows no such Python for x86_64"


def test_a_damaged_download_is_refused_without_the_password(controller):
    controller.mirror_pythons("3.12.8")
    controller.configure(python_mirror=controller.index.lock_up())
    controller.index.damages = True
    finding = refusal(fetch, controller, "3.12.8")
    assert finding.code is Code.DOWNLOAD_FAILED
    assert "Hash mismatch" in str(finding.evidence)
    assert "s3cr" not in str(finding)
    assert not list(controller.cache.rglob("cpython-*.tar.gz"))


def test_with_a_wheelhouse_no_mirror_is_asked(controller):
    controller.mirror_pythons("3.12.8")
    controller.configure(wheelhouse=controller.index.folder)
    finding = refusal(fetch, controller, "3.12")
    assert finding.code is Code.WHEEL_MISSING
    assert "cpython-3.12.8-linux-x86_64-gnu.tar.gz" in finding.message
    assert controller.index.requests == []


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_an_archive_tells_its_own_version_and_machine(controller, tmp_path, machine):
    path = pack(tmp_path / "any-name.tar.gz", python_files("3.13.1", machine))
    supply = controller.supply()
    build = supply.python(PythonArchive(path), "x86_64", "host")
    assert (build.version, build.machine) == ("3.13.1", machine)
    assert build.executable == "python/bin/python3.13"
    assert supply.archive(build) == path


def inspect(controller, path):
    finding = refusal(controller.supply().python, PythonArchive(path), "x86_64", "host")
    assert (finding.code, finding.host) == (Code.PYTHON_UNUSABLE, "host")
    return finding.message


@pytest.mark.parametrize("lacking", ["bin/python3.", "patchlevel.h"])
def test_an_archive_of_something_else_is_refused(controller, tmp_path, lacking):
    files = {n: data for n, data in python_files("3.13.1", "x86_64").items() if lacking not in n}
    assert lacking in inspect(controller, pack(tmp_path / "p.tgz", files))


def test_with_no_header_the_version_is_read_from_the_program(controller, tmp_path):
    program = python_files("3.13.1", "x86_64")["python/bin/python3"] + b"\0003.13.4\0"
    archive = PythonArchive(pack(tmp_path / "p.tgz", {"bin/python3.13": program}))
    assert controller.supply().python(archive, "x86_64", "host").version == "3.13.4"


def test_an_archive_that_is_missing_or_cut_short_is_refused(controller, tmp_path):
    path = tmp_path / "p.tgz"
    assert "No such file" in inspect(controller, path)
    path.write_bytes(pack(path, python_files("3.13.1", "x86_64")).read_bytes()[:200])
    assert str(path) in inspect(controller, path)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"/opt/python": ""}, "leads out"),
        ({"python/../../file": ""}, "leads out"),
        ({"bin/python3": "/usr/bin/python3"}, "leads out"),
        ({"bin/python3": "../../python3"}, "leads out"),
        ({"lib64": "lib", "lib64/file": ""}, "through a link"),
        ({"bin/python3": "../libexec/python3"}, "holds no bin/python3.N"),
    ],
    ids=str,
)
def test_an_archive_must_stay_inside_its_folder(controller, tmp_path, members, cause):
    with tarfile.open(tmp_path / "p.tar", "w") as archive:
        for name, link in members.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE if link else tarfile.REGTYPE, link
            archive.addfile(member)
    assert cause in inspect(controller, tmp_path / "p.tar")
