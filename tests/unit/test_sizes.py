"""Sizes, in the ways that people write them."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayfleet._declare.sizes import SMALLEST, parse_size
from rayfleet._declare.values import InvalidError
from rayfleet._findings import Code

UNITS = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
UNITS |= {"KiB": 2**10, "Mi": 2**20, "MiB": 2**20, "Gi": 2**30, "GiB": 2**30, "TiB": 2**40}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@pytest.mark.parametrize(
    "written", [8_000_000_000, 8e9, "8e9", "8E+9", "8_000_000_000", "8 GB", " 8gb ", "8\xa0GB"]
)
def test_eight_gigabytes(written: object) -> None:
    assert parse_size(written) == 8_000_000_000


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("1,5GiB", "comma"),
        ("8G", "decimal to some tools"),
        (20000, "bare number"),
        (1.5, "bare number"),
        ("8 gigs", "unit gigs"),
        *((written, "not a size") for written in ("-1GiB", "", "GiB", True, None, "1e999", [8])),
    ],
)
def test_refused(written: object, cause: str) -> None:
    with pytest.raises(InvalidError, match=cause) as caught:
        parse_size(written)
    assert caught.value.code is Code.SIZE_INVALID


@seeded
@given(
    st.integers(0, 10**9),
    st.sampled_from(sorted(UNITS)),
    st.sampled_from(["", " "]),
    st.sampled_from([str, str.lower, str.upper]),
)
def test_fractions_are_exact_and_rounded_down(
    thousandths: int, unit: str, gap: str, case: type[str]
) -> None:
    written = f"{thousandths // 1000}.{thousandths % 1000:03}{gap}{case(unit)}"
    assert parse_size(written) == thousandths * UNITS[unit] // 1000


@seeded
@given(st.integers(SMALLEST, 10**18))
def test_bytes_are_taken_as_they_are(size: int) -> None:
    assert parse_size(size) == parse_size(str(size)) == parse_size(f"{size:_}") == size


@seeded
@given(st.integers(1, SMALLEST - 1))
def test_a_small_number_needs_a_unit(size: int) -> None:
    with pytest.raises(InvalidError, match="bare number"):
        parse_size(size)
    assert parse_size(f"{size}B") == size


@seeded
@given(st.text("0123456789._,e+- GiBk%\n²", max_size=12) | st.floats())
def test_anything_is_a_size_or_a_refusal(written: object) -> None:
    with suppress(InvalidError):
        assert parse_size(written) >= 0
