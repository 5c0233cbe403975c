"""A host as it answered, with the questions that plans ask of that answer."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self, TypeVar

from rayfleet._declare.spec import NodeSpec, Settings
from rayfleet._host.frozen import frozen
from rayfleet._host.wire import layout, records
from rayfleet._host.wire.observation import Observation, Unit
from rayfleet._host.wire.records import Record, Underway

T = TypeVar("T")


@frozen
class Host(Observation):
    name: str

    @classmethod
    def of(cls, name: str, found: Observation) -> Self:
        return cls(name=name, **vars(found))

    def facts(self, kind: type[T]) -> T:
        """The answer to a feature's question, which is known by its type."""
        (answer,) = (answer for answer in self.answers if isinstance(answer, kind))
        return answer

    def unit(self, name: str = layout.SERVICE) -> Unit:
        return self.units.get(name, Unit())

    def text(self, path: str) -> str | None:
        return self.files[path].text if path in self.files else None

    def checksum(self, path: str) -> str | None:
        return self.files[path].checksum if path in self.files else None

    def has_ours(self, path: str) -> bool:
        return path in self.files and self.files[path].ours

    def has_foreign(self, path: str) -> bool:
        return path in self.files and not self.files[path].ours

    @property
    def has_our_service(self) -> bool:
        return self.has_ours(layout.UNIT)

    @property
    def may_be_running(self) -> bool:
        return self.has_our_service and not self.unit().stopped

    @property
    def running_env(self) -> str | None:
        return self.env_of(layout.SERVICE)

    def env_of(self, unit: str) -> str | None:
        command = self.unit(unit).command
        ours = command and command[0].startswith(f"{layout.ENVS}/")
        return command[0].removeprefix(f"{layout.ENVS}/").partition("/")[0] if ours else None

    @property
    def current_env(self) -> str | None:
        link = self.files[layout.CURRENT].link if self.has_ours(layout.CURRENT) else None
        return link and link.rpartition("/")[2]

    @cached_property
    def record(self) -> Record | None:
        """What the host was deployed as. None if it was not, or if nothing there says."""
        intact = Record.read(self.text(layout.RECORD))
        return intact or Record.salvage(
            *(self.text(p) or "" for p in (layout.UNIT, layout.CLIENT_ENV))
        )

    @property
    def record_is_damaged(self) -> bool:
        return self.has_our_service and not Record.read(self.text(layout.RECORD))

    @property
    def rank_as_head(self) -> tuple[bool, ...]:
        """A run talks to the best of several: one that has the cluster's files, and leads."""
        has = (path in self.files for path in (layout.LOCK, layout.STORE_PEM, layout.LEADING))
        return (self.record is not None and self.record.role == "head", *has)

    @cached_property
    def underway(self) -> Underway | None:
        return Underway.read(self.text(layout.UNDERWAY))

    @property
    def from_a_later_release(self) -> list[str]:
        """Files in a format that this release does not know. The lock has its own refusal."""
        texts = {path: file.text for path, file in self.files.items() if path != layout.LOCK}
        return [path for path, text in texts.items() if records.is_from_a_later_release(text)]


Hosts = Mapping[str, Host]


def scratch_folders(node: NodeSpec, settings: Settings) -> list[str]:
    folders = filter(None, (node.temp_dir, node.spill_dir))
    return sorted({layout.own_scratch(folder, node.name, settings.name) for folder in folders})
