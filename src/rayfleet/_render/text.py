"""Keeping names and log lines text, whatever they hold and wherever they go."""

import codecs
from typing import TextIO


def encoding_of(stream: TextIO | None) -> str:
    """The canonical name of the stream's encoding."""
    return codecs.lookup(getattr(stream, "encoding", None) or "utf-8").name


def visible(text: str, encoding: str = "utf-8") -> str:
    """`text`, with escapes in place of what would act, hide or fail to encode."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    if text.isascii():
        return text
    return text.encode(encoding, "backslashreplace").decode(encoding)


def lines_of(*texts: str) -> list[str]:
    """The lines of some prose or logs, free of tabs and line ends."""
    return [line.rstrip().expandtabs() for text in texts for line in text.rstrip().split("\n")]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
