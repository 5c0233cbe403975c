"""Answers with the id of the host's present boot, and whether it leads. Changes nothing."""

from __future__ import annotations

from pathlib import Path

from .. import host, layout


def reach() -> dict[str, object]:
    """There is no boot while the host boots or shuts down."""
    return {
        "boot": None if Path("/run/nologin").exists() else host.boot_id(),
        "is_head": host.read_map(layout.RECORD).get("role") == "head",
        "leads": Path(layout.LEADING).exists(),
    }
