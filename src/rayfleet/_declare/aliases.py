"""A limit on YAML aliases: ten levels of nine turn a few lines into billions of values."""

from collections.abc import Mapping

MAX_IN_OURS = 100_000
MAX_IN_OTHERS = 1_000_000
"""For the user's own variables, which may be tables of which each host takes one row."""
MAX_DEPTH = 50
CAUSE = "YAML aliases expand it past the limit"
HINT = (
    f"Use fewer. Aliases may add {MAX_IN_OURS:,} characters to a variable of rayfleet and "
    f"{MAX_IN_OTHERS:,} to any other, and values may nest {MAX_DEPTH} deep."
)


def exceed(value: object, limit: int) -> bool:
    """Whether aliases add more than `limit` characters, or nest without end. Expands none."""
    sizes: dict[int, tuple[object, int]] = {}  # holds each value, so that no id is used again
    added = 0

    def size(item: object, depth: int) -> int:
        nonlocal added
        if id(item) in sizes:
            added += sizes[id(item)][1]
        elif depth > MAX_DEPTH:
            raise RecursionError
        elif isinstance(item, Mapping | list | tuple):
            parts = [*item, *item.values()] if isinstance(item, Mapping) else item
            sizes[id(item)] = item, 2 + sum(size(part, depth + 1) for part in parts)
        else:
            sizes[id(item)] = item, 2 + (len(item) if isinstance(item, str | bytes) else 0)
        return sizes[id(item)][1]

    try:
        size(value, 0)
    except RecursionError:
        return True
    return added > limit
