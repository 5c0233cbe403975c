"""The kind of machine that a set of wheels is for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Self

from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename

from rayfleet._findings import Code, Finding, RefusalError

MACHINES = ("x86_64", "aarch64")
OLDEST_GLIBC = 17
_UV_KNOWS_GLIBC = (17, 28, *range(31, 41))


@dataclass(frozen=True, order=True)
class Platform:
    machine: str
    glibc: int
    """The minor version: 36 for glibc 2.36."""
    python: str
    """The minor version, as in "3.11"."""

    def __str__(self) -> str:
        return f"{self.machine}-glibc2.{self.glibc}-python{self.python}"

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(rf"({'|'.join(MACHINES)})-glibc2\.(\d+)-python(3\.\d+)", text)
        if not match or int(match[2]) < OLDEST_GLIBC:
            hint = "Write it like x86_64-glibc2.36-python3.11; aarch64 works too."
            raise RefusalError(Finding(Code.VALUE_INVALID, None, f"{text} is not a platform", hint))
        return cls(match[1], int(match[2]), match[3])

    @property
    def uv_options(self) -> tuple[str, str]:
        glibc = max(known for known in _UV_KNOWS_GLIBC if known <= self.glibc)
        return (
            f"--python-platform={self.machine}-manylinux_2_{glibc}",
            f"--python-version={self.python}",
        )

    def best_wheel(self, filenames: Iterable[str]) -> str | None:
        """Of the wheels of one release, the one that an installer would take."""
        ranks = _tag_ranks(self)
        ranked = []
        for filename in filenames:
            *_, build, tags = parse_wheel_filename(filename)
            ranked += [(-ranks[tag], build, filename) for tag in tags if tag in ranks]
        return max(ranked)[-1] if ranked else None


@cache
def _tag_ranks(platform: Platform) -> dict[Tag, int]:
    names = [f"manylinux_2_{minor}" for minor in range(platform.glibc, 4, -1)]
    names += ["manylinux2014", "manylinux2010", "manylinux1", "linux"]
    systems = [f"{name}_{platform.machine}" for name in names]
    version = tuple(map(int, platform.python.split(".")))
    interpreter = f"cp{platform.python.replace('.', '')}"
    tags = [
        *cpython_tags(version, [interpreter], systems),
        *compatible_tags(version, interpreter, systems),
    ]
    return {tag: rank for rank, tag in enumerate(tags)}
