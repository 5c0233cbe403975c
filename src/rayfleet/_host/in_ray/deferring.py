"""Putting off an import that Ray makes as it loads, and that a brief process never uses."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


@contextmanager
def put_off(name: str) -> Iterator[None]:
    """Has whatever imports this module meanwhile get a stand-in, which imports it on first use.

    Python's `LazyLoader` does not do here, since an `import` statement counts as a use.
    """
    stand_in = ModuleType(name)

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def from_the_real_one(attribute: str) -> object:
        withdraw()
        return getattr(import_module(name), attribute)

    vars(stand_in)["__getattr__"] = from_the_real_one
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()
