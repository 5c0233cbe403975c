"""Long lists and maps that are handed on with each item in a file of its own.

A rollout in batches has a step for each batch. If each of those loaded all hosts and all phases,
its time would grow with the square of the hosts.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar, overload

from rayfleet._ansible.store import Slot

T = TypeVar("T")


class ShelvedMap(Mapping[str, T]):
    def __init__(self, name: str, items: Mapping[str, T]) -> None:
        self._slot, self._keys = Slot[T](name), dict.fromkeys(items)
        self._slot.put_all(items)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> T:
        if key not in self._keys:
            raise KeyError(key)
        return self._slot.take(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class ShelvedList(Sequence[T]):
    def __init__(self, name: str, items: Sequence[T]) -> None:
        self._slot, self._places = Slot[T](name), range(len(items))
        self._slot.put_all({str(place): item for place, item in enumerate(items)})
        self._loaded: dict[int, T] = {}

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self[place] for place in self._places[index]]
        if (place := self._places[index]) not in self._loaded:
            self._loaded[place] = self._slot.take(str(place))
        return self._loaded[place]

    def __len__(self) -> int:
        return len(self._places)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_loaded": {}}
