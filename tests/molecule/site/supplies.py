"""Makes the relocatable Python and the bundle that the scenario's inventory names."""

import shutil
import subprocess
from pathlib import Path

from tests.molecule.harness import BIN, INVENTORIES, run, ssh_argv

FOLDER = Path.home() / ".cache/rayfleet-tests"
# Debian 12's interpreter finds its library beside itself, and so runs from any folder.
PACK = (
    "tar -czC /usr --exclude=sitecustomize.py --exclude=EXTERNALLY-MANAGED --exclude=__pycache__ "
    "bin/python3.11 lib/python3.11"
)

if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    with (FOLDER / "python.tar.gz").open("wb") as archive:
        subprocess.run(ssh_argv("worker1", PACK), stdout=archive, check=True)
    run(BIN / "rayfleet", "bundle", "-i", INVENTORIES / "site", FOLDER / "bundle")
