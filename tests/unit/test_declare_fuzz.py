"""Any value of any variable gives a result or a finding, never a traceback.

The run is seeded. For a longer one, set FUZZ_EXAMPLES to the number of examples for each variable.
"""

import json
import os
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rayfleet._declare.catalog import VARIABLES
from rayfleet._declare.fits import parse_needs, with_fits
from rayfleet._declare.fleet import declare
from rayfleet._declare.node import HostVariables
from rayfleet._declare.resources import BUILT_IN
from rayfleet._declare.values import Untemplated
from rayfleet._findings import RefusalError
from rayfleet._verify.report import declared_report

FUZZ = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "15")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
KEYS = [*BUILT_IN, "per", "a", "gcs", "worker_min", "command", "guards", "every", "env"]
PIECES = [
    *KEYS,
    *("0", "1", "010", "2.61", ".0", "1e99", "1e-99", "_", "GiB", "G", "%", "192.0.2.", "/24"),
    *("3.12", "python", ".tar.gz", ".whl", "https://", "true", "~nobody-here/x.whl", "-r /"),
    *("\\ud800", "1j", "...", "{1, 2}", "b'x'", "{[]: 1}", "x" * 300 + "-1-py3-none-any.whl"),
    *"{}[](),:'\"\\/~@-=#. \n\0\ud800\udc80\u0663\xb2\xe9",
    *("9" * 5000, "a/" * 3000, f"[{16**5000:#x}]", f"{{'a': [{16**5000:#x}]}}"),
    *("[" * 900, "[" * 900 + "]" * 900, '{"a": ' * 600 + "1" + "}" * 600),
]
pieces = st.sampled_from(PIECES)
texts = pieces | st.lists(pieces, min_size=2, max_size=6).map("".join) | st.text(max_size=8)
numbers = st.integers() | st.floats() | st.sampled_from([0, 1, 2, 8000, 10**400])
scalars = st.none() | st.booleans() | numbers | texts
keys = st.sampled_from(KEYS) | scalars
unknown = st.builds(Untemplated, st.sampled_from(["facts", "jinja"]))


def nested(items):
    return st.lists(items, max_size=3) | st.dictionaries(keys, items, max_size=3)


def as_text(value):
    """As INI and the command line deliver it."""
    return st.sampled_from([json.dumps(value), repr(value)])


plain = st.recursive(scalars, nested, max_leaves=6)
entries = st.fixed_dictionaries(
    {"command": st.just("x") | plain},
    optional=dict.fromkeys(["guards", "every", "timeout", "env", "working_dir"], plain),
)
quantities = scalars | st.fixed_dictionaries({"per": st.dictionaries(keys, scalars, max_size=2)})
values = st.one_of(
    texts,
    plain,
    plain.flatmap(as_text),
    nested(unknown | quantities),
    st.fixed_dictionaries({"a": entries}),
)


def declared(folder, variables, other_names=(), address=""):
    def host(name):
        if name == "head":
            return HostVariables(name, {}, base=folder)
        return HostVariables(name, variables, other_names, address, base=folder)

    fleet = declare({"ray_head": ["head"], "ray_worker": ["w"]}, host)
    report = declared_report(fleet)
    json.dumps(report.to_dict(), ensure_ascii=False, allow_nan=False).encode()
    if report.ok:
        fleet.nodes["w"].declared({"CPU": 4, "GPU": 0, "memory": 2**33})
        for text in (*fleet.nodes["w"].env.values(), fleet.settings.index_url):
            (text or "").encode()
    return report


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("inventory")


@pytest.mark.parametrize("name", VARIABLES)
@FUZZ
@given(value=values)
def test_any_value(folder, name, value):
    report = declared(folder, {name: value})
    assert all(finding.host and finding.hint for finding in report.findings)


def test_each_piece_in_each_place(folder):
    for piece in PIECES:
        entry = dict.fromkeys(["command", "guards", "every"], piece)
        for value in (
            piece,
            [piece],
            {piece: 1},
            {"a": piece},
            {"a": {"per": piece}},
            {"a": entry},
        ):
            assert not declared(folder, dict.fromkeys(VARIABLES, value), [f"ray_{piece}"], piece).ok


@FUZZ
@given(name=texts, address=texts)
def test_any_name_and_address(folder, name, address):
    report = declared(folder, {}, [f"ray_{name}"], address)
    assert all(finding.hint for finding in report.findings)


@FUZZ
@given(text=texts | nested(quantities).flatmap(as_text))
def test_any_question_of_what_fits(folder, text):
    with suppress(RefusalError):
        report = with_fits(declared(folder, {"ray_resources": {"a": 2}}), parse_needs(text))
        assert set(report.fits.hosts) == {"head", "w"}
