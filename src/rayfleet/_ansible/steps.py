"""The action `_step`: each of our tasks names one of these functions."""

from collections.abc import Callable, Mapping
from typing import Any

from rayfleet._ansible import (
    connecting,
    declaring,
    exporting,
    planning,
    rolling,
    tailing,
    verifying,
)
from rayfleet._ansible.step import Result, Step

_STEPS: tuple[Callable[..., Result], ...] = (
    declaring.declare,
    declaring.check,
    planning.reach,
    planning.find_head,
    planning.observe,
    planning.plan,
    planning.bundle,
    rolling.act,
    rolling.advance,
    verifying.compare,
    verifying.examine,
    verifying.diagnose,
    verifying.conclude,
    connecting.describe_head,
    tailing.choose_logs,
    tailing.tail_logs,
    exporting.fetch_logs,
    exporting.archive_logs,
    exporting.write_monitoring,
    exporting.write_backup,
)
_BY_NAME = {step.__name__: step for step in _STEPS}


class Named(Step):
    def act(self, do: str = "", arguments: Mapping[str, Any] | None = None, **more: Any) -> Result:
        return _BY_NAME[do](self, **arguments or {}, **more)
