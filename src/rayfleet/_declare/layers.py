"""Layered variables: `ray_resources__*` and the like merge under the plain variable."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from rayfleet._declare.values import (
    InvalidError,
    Problems,
    Untemplated,
    as_map,
    as_written,
    leading_word,
)
from rayfleet._findings import Code
from rayfleet._host.frozen import frozen

T = TypeVar("T")
MAX_ENTRIES = 1000
MAX_TEXT = 100_000  # a map becomes one argument, and Linux ends those at 128 KiB


def layers_of(name: str, variables: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """The layers in name order, then the plain variable."""
    for layer in sorted(key for key in variables if key.startswith(f"{name}__")):
        yield layer, variables[layer]
    yield name, variables.get(name)


def merge(name: str, layers: Mapping[str, Mapping[str, T]], problems: Problems) -> dict[str, T]:
    plain = layers.get(name, {})
    merged: dict[str, tuple[str, T]] = {}
    for layer, entries in layers.items():
        for key in sorted(entries.keys() - plain.keys()):
            first, value = merged.setdefault(key, (layer, entries[key]))
            with problems.about(f"{layer}[{key}]"):
                if value != entries[key] and None not in (value, entries[key]):
                    raise InvalidError(
                        f"{first} gives it another value",
                        f"Make the layers agree, or settle it in {name}, which wins.",
                        Code.LAYERS_DISAGREE,
                    )
    return {key: value for key, (_, value) in merged.items()} | dict(plain)


def _limit(entries: Mapping[Any, object]) -> None:
    if len(entries) > MAX_ENTRIES:
        cause = f"{len(entries)} entries are more than the limit of {MAX_ENTRIES}"
        raise InvalidError(cause, "Declare fewer.", Code.LIMIT_EXCEEDED)
    if len(str(entries)) > MAX_TEXT:
        cause = f"the map is longer than the limit of {MAX_TEXT} characters"
        raise InvalidError(cause, "Declare less.", Code.LIMIT_EXCEEDED)


@frozen
class LayeredMap(Generic[T]):
    name: str
    parse_key: Callable[[object], str]
    parse_value: Callable[[str, object], T]
    secret: bool = False

    def read(self, variables: Mapping[str, object], problems: Problems) -> dict[str, T | None]:
        layers = {
            layer: self._read_layer(layer, value, problems)
            for layer, value in layers_of(self.name, variables)
        }
        merged = merge(self.name, layers, problems)
        with problems.about(self.name):
            _limit(merged)
        return merged

    def _read_layer(self, layer: str, value: object, problems: Problems) -> dict[str, T | None]:
        entries: dict[str, T | None] = {}
        if isinstance(value, Untemplated):
            problems.is_known(layer, value, secret=self.secret)
            return entries
        with problems.about(layer, ... if self.secret else value):
            written = as_map(value)
            _limit(written)
            for key, item in written.items():
                subject = f"{layer}[{leading_word(key) if self.secret else as_written(key)[:80]}]"
                known = problems.is_known(subject, item, secret=self.secret)
                with problems.about(subject, item if known and not self.secret else ...):
                    name = self.parse_key(key)
                    if name in entries:
                        raise InvalidError("the name is given twice", "Keep one of them.")
                    entries[name] = self.parse_value(name, item) if known else None
        return entries
