"""Calling uv on the controller."""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from rayfleet._declare.spec import Settings
from rayfleet._packages.platform import Platform

_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")


class UvError(Exception):
    """uv failed. The message is what it said, less any credentials."""

    @property
    def sentence(self) -> str:
        """On one line, since uv wraps where it likes."""
        return " ".join(str(self).split())

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(line.rstrip() for line in str(self).splitlines() if line.strip())[:25]


def without_credentials(text: str) -> str:
    """Up to the last @, since a password may hold a slash that should have been escaped."""
    return re.sub(r"://\S*@", "://", text)


@dataclass(frozen=True)
class Uv:
    settings: Settings

    @property
    def _environment(self) -> dict[str, str]:
        # Addresses may hold passwords, so they travel in the environment, not in the arguments.
        ours = {
            "UV_DEFAULT_INDEX": self.settings.index_url,
            "UV_INDEX": " ".join(self.settings.extra_index_urls),
            "UV_PYTHON_INSTALL_MIRROR": self.settings.python_mirror,
            "NO_COLOR": "1",
        }
        return os.environ | {name: value for name, value in ours.items() if value}

    @property
    def indexes(self) -> list[str]:
        """The addresses, with their credentials, from the inventory or from uv's variables."""
        env = self._environment
        return [url for name in _INDEX_VARIABLES for url in env.get(name, "").split()]

    def __call__(self, *arguments: str | Path, cwd: Path | None = None) -> str:
        done = subprocess.run(
            [find_uv_bin(), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=self._environment,
            cwd=cwd,
        )
        if done.returncode:
            raise UvError(without_credentials(done.stderr))
        return done.stdout

    def resolve(
        self,
        requirements: Iterable[str],
        platform: Platform,
        *,
        prefer: Mapping[str, str],
        insist: Mapping[str, str],
    ) -> list[str]:
        """Every package that is needed, as `name==version` or `name @ file`."""
        files = {"out.txt": _pins(prefer), "constraints.txt": _pins(insist)}
        options = ("--constraints=constraints.txt", "--no-annotate")
        return self._compile(requirements, platform, "out.txt", files, options).splitlines()

    def locate(self, versions: Mapping[str, str], platform: Platform) -> list[dict[str, Any]]:
        """Where the wheels of these exact versions are, as entries of a pylock.toml."""
        exact = _pins(versions, "===")  # == would take 2.5.0+cpu for 2.5.0
        text = self._compile([exact], platform, "pylock.toml", {}, ("--no-deps",))
        return list(tomllib.loads(text)["packages"])

    def _compile(
        self,
        requirements: Iterable[str],
        platform: Platform,
        output: str,
        files: Mapping[str, str],
        options: tuple[str, ...],
    ) -> str:
        if wheelhouse := self.settings.wheelhouse:
            links = f"--find-links={wheelhouse.as_uri()}"  # uv would split a path at its commas
            options += ("--offline", "--no-config", "--no-index", links)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for file, text in {**files, "in.txt": "\n".join(requirements)}.items():
                (folder / file).write_text(text)
            self(
                *("pip", "compile", "in.txt", f"--output-file={output}", "--no-header", "--quiet"),
                *("--only-binary=:all:", f"--python={sys.executable}", *platform.uv_options),
                *options,
                cwd=folder,
            )
            return (folder / output).read_text()


def _pins(versions: Mapping[str, str], operator: str = "==") -> str:
    return "".join(f"{name}{operator}{version}\n" for name, version in versions.items())
