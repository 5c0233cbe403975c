"""Colour, width and encoding of the place where text goes.

Rich would do this, but it takes seconds to lay out the table of a large cluster.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, Self, TextIO

from rayfleet._host.frozen import frozen
from rayfleet._render.text import encoding_of, visible

Style = Literal["plain", "bold", "dim", "bar", "ok", "warning", "error"]
Span = tuple[str, Style]

_DEFAULT_WIDTH = 80
_LEAST_WIDTH = 40
_SGR = {"bold": "1", "dim": "2", "bar": "36", "ok": "32", "warning": "1;33", "error": "1;31"}
_GAP_AND_WORD = re.compile(r"( *)([^ ]+)")


@frozen
class Terminal:
    width: int = _DEFAULT_WIDTH
    colour: bool = False
    encoding: str = "utf-8"

    @classmethod
    def of(cls, stream: TextIO | None) -> Self:
        if stream is None or not stream.isatty():
            return cls(encoding=encoding_of(stream))
        return cls(
            width=max(_columns(stream) or _DEFAULT_WIDTH, _LEAST_WIDTH),
            colour=not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb",
            encoding=encoding_of(stream),
        )

    def escape(self, text: str) -> str:
        return visible(text, self.encoding)

    def paint(self, text: str, style: Style) -> str:
        if self.colour and text and style != "plain":
            return f"\x1b[{_SGR[style]}m{text}\x1b[0m"
        return text

    def bar(self, share: float, width: int) -> str:
        """A bar that is empty only at 0 and full only at 1."""
        filled = int(share) * width if share in (0, 1) else round(1 + share * (width - 2))
        full, empty = "━─" if self.colour and self.encoding == "utf-8" else "#."
        return self.paint(full * filled, "bar") + self.paint(empty * (width - filled), "dim")

    def flow(self, *spans: Span, indent: int = 0, hang: int = 2) -> list[str]:
        """Escape, wrap and paint. A word is split only if it is longer than a whole line."""
        margin = indent + hang
        lines: list[list[Span]] = [[(" " * indent, "plain")]]
        used = indent
        for text, style in spans:
            for gap, word in _GAP_AND_WORD.findall(self.escape(text)):
                for piece in fold(word, self.width - margin):
                    if used > indent and used + cells(gap + piece) > self.width:
                        lines.append([(" " * margin, "plain")])
                        used, gap = margin, ""
                    lines[-1].append((gap + piece, style))
                    used, gap = used + cells(gap + piece), ""
        return [self._join(line) for line in lines]

    def _join(self, spans: list[Span]) -> str:
        runs = groupby(spans, key=lambda span: span[1])
        return "".join(self.paint("".join(text for text, _ in run), style) for style, run in runs)


def _columns(stream: TextIO) -> int | None:
    if (columns := os.environ.get("COLUMNS", "")).isdecimal():
        return int(columns)
    try:
        return os.get_terminal_size(stream.fileno()).columns
    except OSError:
        return None


def cells(text: str) -> int:
    """How many columns printable text takes."""
    return len(text) if text.isascii() else sum(map(_cells_of_char, text))


def _cells_of_char(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in ("W", "F") else 1


def fold(text: str, width: int) -> Iterator[str]:
    """Pieces of at most `width` columns that add up to `text`."""
    start = used = 0
    if cells(text) > width:
        for index, size in enumerate(map(cells, text)):
            if used + size > width:
                yield text[start:index]
                start, used = index, 0
            used += size
    yield text[start:]
