"""Returns what a backup holds of a head. Changes nothing."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field

from rayfleet._host.credentials.observing import token_flaw
from rayfleet._host.frozen import frozen
from rayfleet._host.jobs.reading import for_a_backup
from rayfleet._host.system import disk
from rayfleet._host.system.programs import HostError
from rayfleet._host.wire import layout
from rayfleet._host.wire.messages import Call


@frozen
class Secrets:
    files: Mapping[str, str] = field(repr=False)
    token_flaw: str | None = None


@frozen
class ReadSecrets(Call[Secrets]):
    """The step that asks keeps the answer out of the log."""

    def run(self) -> Secrets:
        paths = (layout.RECORD, layout.TOKEN, layout.AUTHORITY, layout.LOCK, layout.UNDERWAY)
        files = {path: text for path in paths if (text := disk.read_text(path)) is not None}
        with suppress(HostError):  # a damaged archive of jobs must not keep the secrets unsaved
            files[layout.RESTORED_JOBS] = for_a_backup()
        return Secrets(files, token_flaw())
