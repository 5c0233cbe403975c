"""What a playbook asks for."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from rayfleet._host.frozen import frozen

Verb = Literal[
    "converge", "restart", "rotate", "reboot", "stop", "remove", "uninstall", "move", "restore"
]


@frozen
class Request:
    scope: Sequence[str]
    """The hosts of the run, whether they can be reached or not."""
    left_out: Collection[str] = ()
    """The cluster's hosts that --limit excludes."""
    verb: Verb = "converge"
    as_role: bool = False
    """A role converges its own hosts, and so cannot take the whole cluster back."""
    outbox: Path | None = None
    """Where to pack what is sent to hosts. None in check mode, which downloads nothing."""
    confirmed: str = ""
    only_if_required: bool = False
    reboot_seconds: int = 600
    is_second_plan: bool = False
    leader: str = ""
    backup: Path | None = None
    upgrade: Collection[str] = ()
    """The packages that are to move to their newest versions."""
