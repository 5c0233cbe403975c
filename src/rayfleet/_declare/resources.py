"""Resource names and quantities: only those that Ray is known to handle pass."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import TypeAlias

from rayfleet._declare.sizes import SMALLEST, parse_size
from rayfleet._declare.values import InvalidError, as_map, as_name, as_written
from rayfleet._findings import Code
from rayfleet._host.frozen import frozen
from rayfleet._report import SIZE_RESOURCES

BUILT_IN = ("CPU", "GPU", *SIZE_RESOURCES)
HARDWARE = ("CPU", "GPU", "memory")
MAX_QUANTITY = 10**14
MAX_NAME_LENGTH = 255

_BAD_NAMES = (
    (r"^$", "an empty name cannot be asked for"),
    (r",", "a comma in a name crashes the raylet"),
    (r"[^ -~]", "a task cannot ask for a name that is not printable ASCII"),
    (r"\{[{%]", "Ansible does not template the keys of a map"),
    (r"^ | $", "the name starts or ends with a space"),
    (r"^node:", "Ray keeps names that start with node: for itself"),
    (r"^rayfleet/(files|env)/", "rayfleet offers such names by itself"),
    (r"^bundle$|_group_", "the name collides with Ray's placement groups"),
    (r"^TPU$", "for TPU, Ray asks a cloud metadata service and waits for ever"),
)
_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*(\.\d*)?|\.\d+)(e[+-]?\d{1,2})?", re.ASCII)


@frozen
class Share:
    """A percentage of the host's hardware."""

    percent: Fraction


@frozen
class Per:
    """As many units as fit, when each needs these amounts of other resources."""

    needs: Mapping[str, Fraction]


Quantity: TypeAlias = int | Share | Per


def parse_name(key: object) -> str:
    name = as_name(key, Code.RESOURCE_NAME_INVALID)
    if len(name) > MAX_NAME_LENGTH:
        cause = f"the name is longer than {MAX_NAME_LENGTH} characters"
        raise InvalidError(cause, "Shorten it.", Code.LIMIT_EXCEEDED)
    for pattern, cause in _BAD_NAMES:
        if re.search(pattern, name):
            raise InvalidError(cause, "Rename the resource.", Code.RESOURCE_NAME_INVALID)
    return name


def parse_quantity(name: str, value: object) -> Quantity:
    if isinstance(value, Mapping):
        return _per(name, value)
    if isinstance(value, str) and value.strip().endswith("%"):
        return _share(name, value.strip().removesuffix("%"))
    amount = parse_amount(name, value)
    if amount.denominator != 1:
        raise _invalid(
            "a node offers whole numbers only",
            "Offer a whole number; tasks may still ask for fractions of it.",
        )
    return checked(name, int(amount))


def parse_amount(name: str, value: object) -> Fraction:
    """An amount that a task may ask for: a size, or a number that may have a fraction."""
    return Fraction(parse_size(value)) if name in SIZE_RESOURCES else _number(value)


def checked(name: str, quantity: int) -> int:
    if quantity > MAX_QUANTITY:
        raise _invalid("Ray takes no quantity above 1e14", "Use a smaller one.")
    if name == "object_store_memory" and 0 < quantity < SMALLEST:
        cause = f"Ray needs an object store of at least {SMALLEST} bytes"
        raise InvalidError(cause, "Use 75MiB or more.", Code.SIZE_INVALID)
    return quantity


def _number(value: object) -> Fraction:
    if isinstance(value, bool):
        raise _invalid("a boolean is not a quantity", "Write 1 to offer it, or 0 not to.")
    text = as_written(value).strip().lower()  # so 010 is ten, as it is in INI, and not YAML's 8
    if len(text) > 64 or not _NUMBER.fullmatch(text):
        raise _invalid("this is not a number", "Write a whole number, such as 2.")
    if text.startswith("-"):
        raise _invalid("a quantity cannot be negative", "Write 0 or more.")
    return Fraction(text.replace("_", ""))


def _share(name: str, number: str) -> Share:
    if name not in BUILT_IN:
        raise _invalid(
            f"only {', '.join(BUILT_IN)} can be a percentage",
            "To follow the hardware, write {per: {memory: 4GiB}} or {per: {CPU: 2}}.",
        )
    percent = _number(number)
    if not 0 < percent <= 100:
        raise _invalid("the percentage is out of range", "Use more than 0% and at most 100%.")
    return Share(percent)


def _per(name: str, value: Mapping[object, object]) -> Per:
    if name in BUILT_IN:
        raise _invalid(f"{name} cannot be derived with per", "Write a number or a percentage.")
    if list(value) != ["per"] or not as_map(value["per"]):
        raise _invalid("this is not a quantity", "Write a number, or {per: {memory: 4GiB}}.")
    needs = {
        parse_name(key): parse_amount(str(key), amount)
        for key, amount in as_map(value["per"]).items()
    }
    if not all(needs.values()):
        raise _invalid("a unit that needs 0 fits endlessly", "Use amounts above 0 under per.")
    return Per(needs)


def _invalid(cause: str, hint: str) -> InvalidError:
    return InvalidError(cause, hint, Code.QUANTITY_INVALID)
