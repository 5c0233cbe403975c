"""A report as text: a table, JSON, Prometheus metrics or an HTML page."""

from importlib import import_module
from typing import Literal, TextIO, get_args

from rayfleet._render.files import write_atomically
from rayfleet._report import Report

__all__ = ["FORMATS", "Format", "render", "write_atomically"]

Format = Literal["table", "json", "prometheus", "html"]
FORMATS: tuple[Format, ...] = get_args(Format)


def render(report: Report, format: Format, stream: TextIO | None = None) -> str:
    """The report as text that ends in a newline.

    Nothing is written to `stream`. It is where the text will go, and so decides colour, width
    and encoding; None stands for a UTF-8 file.
    """
    if format not in FORMATS:
        raise ValueError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    # One module per format, imported on demand, so that none pays for another's libraries.
    text: str = import_module(f"{__name__}.{format}").render(report, stream)
    return text
