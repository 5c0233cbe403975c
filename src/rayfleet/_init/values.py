"""Turn text from the file into values for the inventory. Whether they are good is judged later."""

import json
import re
from typing import Any

from rayfleet._declare.values import as_bool
from rayfleet._init.draft import NotCarriedError, Part

_WHOLE = re.compile(r"(\d{1,18}|\d{1,3}(?:_\d{3}){1,5})(\.0*)?", re.ASCII)


def propose_resources(part: Part, resources: object) -> None:
    for name, value in as_map(resources, "quantities").items():
        part.item(name).propose("ray_resources", {name: number(str(value))})


def propose_labels(part: Part, labels: object) -> None:
    for name, value in as_map(labels, "values").items():
        if isinstance(value, str):
            part.item(name).propose("ray_labels", {name: value})
        else:
            part.item(name).leave("a label's value must be text")


def as_map(value: object, of: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise NotCarriedError(f"it is not a map of names to {of}")
    return value


def from_json(text: str) -> Any:
    """With numbers as they were typed."""
    try:
        value = json.loads(text, parse_int=str, parse_float=str)
        json.dumps(value, ensure_ascii=False).encode()  # No file can hold half of a surrogate pair.
    except (ValueError, RecursionError) as error:
        raise NotCarriedError(f"it is not JSON once the shell has unquoted it ({error})") from error
    return value


def label_map(text: str) -> Any:
    """Either form that `--labels` takes: JSON, or `a=1,b=2`."""
    if text.lstrip().startswith("{"):
        return from_json(text)
    pairs = [pair.partition("=") for pair in text.split(",") if pair]
    if not all(equals for _, equals, _ in pairs):
        raise NotCarriedError("it is not a list of NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in pairs}


def number(text: str) -> int | str:
    """A whole number as one, so that it is written without quotes. Other text stays as it is."""
    return int(whole[1]) if (whole := _WHOLE.fullmatch(text.strip())) else text


def boolean(text: str) -> bool:
    """Ray's flags take initials too."""
    return as_bool({"t": "1", "y": "1", "f": "0", "n": "0"}.get(text.lower(), text))
