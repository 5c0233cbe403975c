"""Calling uv on the controller."""

import html
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import field, replace
from pathlib import Path

from uv import find_uv_bin

from rayfleet._declare.packages import Packages
from rayfleet._declare.spec import Settings
from rayfleet._declare.wanted import Constraint, Group, Index, Named
from rayfleet._host.frozen import frozen
from rayfleet._packages.picks import Commit, Pick
from rayfleet._packages.platform import Platform
from rayfleet._packages.urls import public

_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
_PYTORCH = re.compile(r"torch|/whl/")


class UvError(Exception):
    """uv failed. The message is what it said, less any credentials."""

    @property
    def sentence(self) -> str:
        """On one line, since uv wraps where it likes."""
        return " ".join(str(self).split())

    @property
    def lines(self) -> tuple[str, ...]:
        lines = [line.rstrip() for line in str(self).splitlines() if line.strip()]
        return tuple(lines if len(lines) <= 25 else [*lines[:8], "...", *lines[-16:]])


@frozen
class Question:
    """What uv is to resolve."""

    requirements: Collection[str]
    platform: Platform
    prefer: Mapping[str, str] = field(default_factory=dict)
    commits: Mapping[str, Commit] = field(default_factory=dict)
    """Branches and tags stay at these."""
    insist: Mapping[str, str] = field(default_factory=dict)
    from_source: frozenset[str] = frozenset()
    """All other packages must have wheels."""
    left_out: frozenset[str] = frozenset()
    """Asked for only to get their dependencies."""
    folders: frozenset[str] = frozenset()
    """The names of packages in folders, of which uv would notice only some changes."""


@frozen
class Uv:
    settings: Settings
    packages: Packages = field(default_factory=Packages)
    """For the indexes, constraints and projects that they bring."""

    def with_sources(self, packages: Packages) -> "Uv":
        return replace(self, packages=packages)

    @property
    def _environment(self) -> dict[str, str]:
        # Addresses may hold passwords, so they travel in the environment, not in the arguments.
        extra = [
            *(self.settings.extra_index_urls or os.environ.get("UV_INDEX", "").split()),
            *(index.url for index in self.packages.all(Index) if not index.is_flat),
        ]
        ours = {
            "UV_DEFAULT_INDEX": self.settings.index_url,
            "UV_INDEX": " ".join(extra),
            "UV_PYTHON_INSTALL_MIRROR": self.settings.python_mirror,
            "NO_COLOR": "1",
            "GIT_TERMINAL_PROMPT": "0",
        }
        # PyTorch's indexes hold old copies of common packages, which would hide those that Ray
        # needs. Other indexes may hold private names, which must never be looked up elsewhere.
        is_pytorch = extra and all(_PYTORCH.search(public(url)) for url in extra)
        defaults = {"UV_INDEX_STRATEGY": "unsafe-first-match"} if is_pytorch else {}
        return defaults | os.environ | {name: value for name, value in ours.items() if value}

    @property
    def indexes(self) -> list[str]:
        """The addresses, with their credentials, from the inventory or from uv's variables."""
        env = self._environment
        return [url for name in _INDEX_VARIABLES for url in env.get(name, "").split()]

    @property
    def addresses(self) -> list[str]:
        """All that may come with credentials."""
        direct = (item.url.removeprefix("git+") for item in self.packages.all(Named) if item.url)
        return [*direct, *self.indexes, *(index.url for index in self.packages.all(Index))]

    @property
    def wheelhouse_options(self) -> tuple[str, ...]:
        if not (wheelhouse := self.settings.wheelhouse):
            return ()
        links = f"--find-links={wheelhouse.as_uri()}"  # uv would split a path at its commas
        return ("--offline", "--no-config", "--no-index", links)

    def __call__(self, *arguments: str | Path, cwd: Path | None = None, **variables: str) -> str:
        return self.run(find_uv_bin(), *arguments, cwd=cwd, **variables)

    def run(self, *command: str | Path, cwd: Path | None = None, **variables: str) -> str:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=self._environment | variables,
            cwd=cwd,
        )
        if done.returncode:
            raise UvError(public(done.stderr))
        return done.stdout

    def resolve(self, question: Question) -> list[Pick]:
        """Every package that is needed."""
        packages = self.packages
        constraints = [item.text for item in packages.all(Constraint)]
        if packages.folders:  # whose overrides must not reach Ray, or what their locks have fixed
            constraints.append(f"ray=={self.settings.version}")
            constraints += (n.text for n in packages.all(Named) if re.match(r"[\w-]+==", n.text))
        # A project may name a branch for what its lock has fixed at a commit.
        fixed = (n.text for n in packages.all(Named) if re.search(r"@[0-9a-f]{40}\b", n.url or ""))
        files = {
            "constraints.txt": "\n".join([*_pins(question.insist, "=="), *constraints]),
            "overrides.txt": "\n".join(fixed if packages.folders else ()),
            "pylock.toml": _preferences(question),
        }
        options = ["--constraints=constraints.txt", "--overrides=overrides.txt"]
        options += (f"--no-binary={name}" for name in sorted(question.from_source))
        if not self.settings.wheelhouse:
            options += (f"--refresh-package={name}" for name in sorted(question.folders))
        options += (f"--project={folder}" for folder in packages.folders[:1])
        options += (f"--group={g.path}/pyproject.toml:{g.name}" for g in packages.all(Group))
        options += (f"--no-emit-package={name}" for name in sorted(question.left_out))
        return self._compile(question.requirements, question.platform, files, options)

    def locate(self, versions: Mapping[str, str], platform: Platform) -> list[Pick]:
        """The wheels of these exact versions, without their dependencies."""
        exact = _pins(versions, "===")  # == would take 2.5.0+cpu for 2.5.0
        return self._compile(exact, platform, {}, ["--no-deps"])

    def _compile(
        self,
        requirements: Iterable[str],
        platform: Platform,
        files: Mapping[str, str],
        options: Iterable[str],
    ) -> list[Pick]:
        flat = [f"--find-links {i.url}" for i in self.packages.all(Index) if i.is_flat]
        lines = [*([] if self.settings.wheelhouse else flat), *requirements]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            for file, text in {**files, "in.txt": "\n".join(lines)}.items():
                (folder / file).write_text(text)
            self(
                *("pip", "compile", "in.txt", "--output-file=pylock.toml", "--quiet"),
                *("--only-binary=:all:", f"--python={sys.executable}", *platform.uv_options),
                *options,
                *self.wheelhouse_options,
                cwd=folder,
                **self._locked_files(folder / "index"),
            )
            entries = tomllib.loads((folder / "pylock.toml").read_text()).get("packages", ())
            return [Pick.of(entry, folder) for entry in entries]

    def _locked_files(self, index: Path) -> dict[str, str]:
        """An index of the files that a pylock.toml names, to be asked before all others."""
        for item in self.packages.all(Named):
            for url in item.files:
                (index / item.name).mkdir(parents=True, exist_ok=True)
                with (index / item.name / "index.html").open("a") as page:
                    page.write(f'<a href="{html.escape(url)}"></a>\n')
        others = self._environment.get("UV_INDEX", "")
        return {"UV_INDEX": f"{index.as_uri()} {others}".strip()} if index.exists() else {}


def _pins(versions: Mapping[str, str], operator: str) -> list[str]:
    return [f"{name}{operator}{version}" for name, version in versions.items()]


def _preferences(question: Question) -> str:
    """uv keeps to what its output file already holds."""

    def table(values: Mapping[str, str | None]) -> str:
        return ", ".join(f"{key} = {json.dumps(value)}" for key, value in values.items() if value)

    entries = [table({"name": name, "version": v}) for name, v in question.prefer.items()]
    for name, commit in question.commits.items():
        vcs = {"url": commit.url, "requested-revision": commit.ref, "commit-id": commit.id}
        entries.append(f'name = "{name}", vcs = {{type = "git", {table(vcs)}}}')
    packages = "".join(f"{{{entry}}},\n" for entry in entries)
    return f'lock-version = "1.0"\ncreated-by = "rayfleet"\npackages = [\n{packages}]\n'
