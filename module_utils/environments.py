"""The versioned Python environments under /opt/ray."""

from __future__ import annotations

from pathlib import Path

from .host import OPT

ENVS = OPT / "envs"
WHEELS = OPT / "wheels"
PYTHONS = OPT / "pythons"
SCRATCH = OPT / "scratch"

# Python runs this line at start-up, so a bare `ray.init()` joins the cluster, from cron too.
# It is written last, which also tells a finished environment from an interrupted one.
HOOK = "rayfleet.pth"
HOOK_LINE = (
    "import os; exec('if os.access(path, os.R_OK):\\n with open(path) as file:\\n"
    '  for line in file: os.environ.setdefault(*line.strip().split("=", 1))\', '
    "{'os': os, 'path': '/etc/ray/client.env'})\n"
)


def site_packages(env: Path) -> Path | None:
    return next(env.glob("lib/python3*/site-packages"), None)


def packages(env: Path) -> list[str] | None:
    """What is really installed, as `name-version`, or None if the environment is unusable."""
    site = site_packages(env)
    if not site or not (site / HOOK).exists() or not (env / "bin/python").exists():
        return None
    return sorted(path.stem for path in site.glob("*.dist-info"))
