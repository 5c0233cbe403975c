"""`rayfleet init`: make a folder an inventory, from the starter or from a `ray up` file."""

from pathlib import Path

from rayfleet._findings import RefusalError, refuse_errors
from rayfleet._host.frozen import frozen
from rayfleet._init.convert import convert
from rayfleet._init.folder import obstacles, write_new
from rayfleet._init.render import converted_files, starter_files
from rayfleet._init.source import read_source

__all__ = ["Outcome", "initialise"]


@frozen
class Outcome:
    written: tuple[Path, ...]
    not_carried: tuple[str, ...]
    """One line for each part of the `ray up` file that the inventory lacks, with the reason."""


def initialise(folder: Path, source: Path | None) -> Outcome:
    """Write an inventory into `folder`, or raise `RefusalError` and write nothing."""
    problems = list(obstacles(folder))
    try:
        conversion = convert(read_source(source)) if source else None
    except RefusalError as refusal:
        raise RefusalError(*problems, *refusal.findings) from None
    refuse_errors(problems)
    if conversion is None:
        return Outcome(write_new(folder, starter_files()), ())
    inventory, not_carried = conversion
    return Outcome(write_new(folder, converted_files(inventory)), not_carried)
