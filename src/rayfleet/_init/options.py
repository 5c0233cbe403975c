"""Pick known options out of another program's command line."""

from argparse import ArgumentError, ArgumentParser
from collections.abc import Iterable, Sequence

from rayfleet._init.draft import NotCarriedError


def split_options(
    arguments: Sequence[str], valued: Iterable[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """The values given to each of the `valued` options, and all other arguments."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for option in valued:
        parser.add_argument(option, dest=option, action="append")
    try:
        known, rest = parser.parse_known_args(arguments)
    except ArgumentError as error:
        raise NotCarriedError(str(error)) from error
    return {option: values for option, values in vars(known).items() if values}, rest
