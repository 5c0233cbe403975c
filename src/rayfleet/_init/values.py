"""Turn text from the file into the values that the inventory takes."""

import json
import re
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any

from rayfleet._init.draft import Draft, NotCarriedError, Variables

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
_SIZE = re.compile(r"\d+[KMGT]iB")
_SIZED = ("memory", "object_store_memory")


def put_resources(draft: Draft, target: Variables, resources: object, origin: str) -> None:
    if not isinstance(resources, dict):
        draft.leave(origin, "it is not a map of names to quantities")
        return
    for name, value in resources.items():
        try:
            amount = _quantity(name, str(value))
        except NotCarriedError as why:
            draft.leave(f"{origin}: {name}", why)
        else:
            draft.put(target.setdefault("ray_resources", {}), name, amount, origin)


def put_labels(draft: Draft, target: Variables, labels: object, origin: str) -> None:
    if not isinstance(labels, dict):
        draft.leave(origin, "it is not a map of names to values")
        return
    for name, value in labels.items():
        if isinstance(value, str):
            draft.put(target.setdefault("ray_labels", {}), name, value, origin)
        else:
            draft.leave(f"{origin}: {name}", "a label's value must be text")


def json_value(text: str) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise NotCarriedError(f"it is not JSON once the shell has unquoted it ({error})") from error


def label_map(text: str) -> Any:
    """Either form that `--labels` takes: JSON, or `a=1,b=2`."""
    if text.lstrip().startswith("{"):
        return json_value(text)
    pairs = [pair.partition("=") for pair in text.split(",") if pair]
    if not all(equals for _, equals, _ in pairs):
        raise NotCarriedError("it is not a list of NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in pairs}


def port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise NotCarriedError("ray_ports takes fixed ports from 1 to 65535")
    return int(text)


def absolute_path(text: str) -> str:
    if not PurePosixPath(text).is_absolute():
        raise NotCarriedError("the service needs an absolute path")
    return text


def gpu_indices(text: str) -> list[int]:
    indices = [index.strip() for index in text.split(",") if index]
    if not all(index.isdecimal() for index in indices):
        raise NotCarriedError("ray_gpus takes the GPUs' indices")
    return [int(index) for index in indices]


def _quantity(name: str, text: str) -> int | str:
    if name in _SIZED and _SIZE.fullmatch(text):
        return text
    if not _NUMBER.fullmatch(digits := text.replace("_", "")):
        wanted = "whole bytes or a size such as 8GiB" if name in _SIZED else "a number, 0 or more"
        raise NotCarriedError(f"{text} is not {wanted}")
    if (number := Decimal(digits)) != int(number):
        raise NotCarriedError(f"{text} is not a whole number, which Ray requires of a node")
    return int(number)
