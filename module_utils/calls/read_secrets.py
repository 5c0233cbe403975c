"""Returns what a backup holds of a head. Changes nothing."""

from __future__ import annotations

from .. import credentials, host, layout


def read_secrets() -> dict[str, object]:
    """The step that asks keeps the answer out of the log."""
    paths = (layout.RECORD, layout.TOKEN, layout.AUTHORITY, layout.LOCK, layout.UNDERWAY)
    files = {path: text for path in paths if (text := host.read_text(path)) is not None}
    return {"files": files, "token_flaw": credentials.token_flaw()}
