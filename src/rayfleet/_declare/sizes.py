"""Sizes in bytes, from the ways in which people write them."""

import re
from fractions import Fraction

from rayfleet._declare.values import InvalidError, as_written
from rayfleet._findings import Code

# Ray's smallest object store. A bare number below it was surely meant in some larger unit.
SMALLEST = 78_643_200

_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("i", 1024), ("ib", 1024))
}
_SIZE = re.compile(
    r"(?P<number>\d+(?:_\d+)*(?:\.\d+)?(?:e\+?\d{1,2})?)\s*(?P<unit>[a-z]*)", re.ASCII
)


def parse_size(value: object) -> int:
    """Whole bytes, rounded down. GB is 10^9; GiB and Gi are 2^30."""
    text = " ".join(as_written(value).lower().split())
    match = _SIZE.fullmatch(text) if len(text) < 64 else None
    if not match:
        cause = "a comma in a size is ambiguous" if "," in text else "this is not a size"
        raise _invalid(cause, "Write it like 8GiB, 1.5GiB, 8 GB or 8000000000.")
    number, unit = match["number"], match["unit"]
    if unit in ("k", "m", "g", "t"):
        prefix = unit.upper()
        raise _invalid(
            f"{prefix} is decimal to some tools and binary to others",
            f"Write {number}{prefix}iB (binary) or {number}{prefix}B (decimal).",
        )
    if unit not in _UNITS:
        raise _invalid(f"the unit {unit} is unknown", "Use B, MB, GB, TB, MiB, GiB or TiB.")
    size = Fraction(number.replace("_", "")) * _UNITS[unit]
    if not unit and 0 < size < SMALLEST:
        raise _invalid(
            "a bare number counts bytes, and this is too few to be meant",
            f"Add the unit, as in {number}MiB or {number}GiB.",
        )
    return int(size)


def _invalid(cause: str, hint: str) -> InvalidError:
    return InvalidError(cause, hint, Code.SIZE_INVALID)
