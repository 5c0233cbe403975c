"""A build backend that test projects carry inside, so that building them needs no index."""

import tomllib
import zipfile
from pathlib import Path


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    document = tomllib.loads(Path("pyproject.toml").read_text())
    project, options = document["project"], document["tool"]["test"]
    release = f"{project['name']}-{project.get('version', '1.0')}"
    metadata = ["Metadata-Version: 2.1", "Name: {}\nVersion: {}".format(*release.split("-"))]
    is_static = "dependencies" in project
    requires = project["dependencies"] if is_static else Path("needs.txt").read_text().split()
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    code = Path("code.py").read_bytes()
    name = f"{release}-{options['tag']}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        wheel.writestr("code.py", code)
        wheel.writestr(f"{release}.dist-info/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{release}.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {options['tag']}\n")
        wheel.writestr(f"{release}.dist-info/RECORD", f"code.py,{code.hex()},\n")
    return name


build_editable = build_wheel
