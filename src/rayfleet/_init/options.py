"""Pick known options out of another program's command line.

argparse would give up on the whole line for one odd word, and exit for some.
"""

import re
from collections.abc import Collection, Sequence

_JOINED = re.compile(r"(--[^=]+)=(.*)|(-\w)(.+)", re.DOTALL)


def split_options(
    arguments: Sequence[str], valued: Collection[str]
) -> tuple[list[tuple[str, str]], list[str]]:
    """Each of the `valued` options with its value, and all other arguments."""
    options, rest = [], []
    words = list(reversed(arguments))
    while words:
        word = words.pop()
        if word in valued and words and not words[-1].startswith("--"):
            options.append((word, words.pop()))
        elif (joined := _JOINED.fullmatch(word)) and (joined[1] or joined[3]) in valued:
            options.append((joined[1] or joined[3], joined[2] or joined[4] or ""))
        else:
            rest.append(word)
    return options, rest
