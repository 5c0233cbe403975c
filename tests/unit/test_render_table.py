"""The table, as it looks in a pipe and on a terminal."""

import io
import re
from dataclasses import replace

import pytest

from rayfleet._findings import Code, Finding
from rayfleet._render import render
from rayfleet._render.terminal import Terminal, cells
from rayfleet._report import Declared, HostReport, Live, Report
from tests.unit.test_render import CHECKED, DRIFTED, GIB, HEAD_DOWN, NO_HOSTS, fleet, own_names


class Tty(io.StringIO):
    def isatty(self) -> bool:
        return True


@pytest.fixture(autouse=True)
def ordinary_terminal(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("NO_COLOR", "TERM", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)


def test_verify() -> None:
    expected = """\
Cluster lab, checked 2027-01-15 08:00:00 UTC

                         DECLARED  LIVE  IN USE
w1 (worker, 10.0.0.2)  drift: resource-quantity, label-drift
  ! label gpu: declared "a", live "b"
  ! slot                        4     3       0
    CPU                      auto     8       0
    gpu                         2     2       1  #####.....

w2 (worker)  no node: disk-full
    slot                        1     -       -

head (head, 10.0.0.1)  ok
    CPU                         0     0       0

Total
    CPU                      auto     8       0
    gpu                         2     2       1  #####.....
    slot                        5     3       0

error [resource-quantity] w1: slot is 3, not 4
  fix: Deploy.

error [label-drift] w1: gpu is b, not a
  fix: Deploy.

error [disk-full] w2: /var is full
  | No space
  fix: Make room.

warning [work-queued] cluster: 1 actor waits
  fix: Wait.

DRIFT: 3 errors, 2 of 3 hosts affected, 1 warning.
"""
    assert render(DRIFTED, "table") == expected


def test_check() -> None:
    expected = """\
Cluster lab

                         DECLARED
w (worker)  ok
    slot                        ?
      memory / 4GiB
    labels: zone=a

Total
    slot                        ?

? is left to the hosts' hardware or facts, which were not looked at.

OK: the inventory of 1 host is valid.
"""
    assert render(CHECKED, "table") == expected


def test_a_report_without_hosts_is_its_findings() -> None:
    assert render(NO_HOSTS, "table") == (
        "error [head-count] cluster: no head\n  fix: Add one.\n\nBAD INPUT: 1 error.\n"
    )


def test_hosts_are_not_missing_when_the_head_is_down() -> None:
    table = render(HEAD_DOWN, "table")
    assert "w2 (worker)  not checked\n" in table
    assert "LIVE" not in table
    assert table.endswith("\nCOULD NOT CHECK: 1 error.\n")


@pytest.mark.parametrize(
    ("live", "figures"),
    [
        (4 * GIB, ["4GiB", "4GiB", "0"]),
        (3 * GIB, ["4GiB", "3GiB", "0"]),
        (4 * GIB - 1, ["4294967296B", "4294967295B", "0"]),
    ],
)
def test_sizes_that_differ_look_different(live: int, figures: list[str]) -> None:
    host = HostReport("head", Declared({"memory": 4 * GIB}, {}), Live({"memory": live}, {}, "", ""))
    table = render(Report("verify", hosts={"h": host}, live_totals={}), "table")
    assert ["memory", *figures] in [line.split() for line in table.splitlines()]


def test_our_own_labels_appear_when_a_finding_names_them() -> None:
    finding = Finding(Code.LABEL_DRIFT, "w1", "gone", "Deploy.", subject="rayfleet/host")
    table = render(DRIFTED.with_findings(finding), "table")
    assert '  ! label rayfleet/host: declared "w1", not live\n' in table


def test_long_names_are_folded_and_never_cut() -> None:
    lines = render(own_names(200), "table").splitlines()
    assert max(map(len, lines)) == 80
    joined = "".join(line.strip() for line in lines)
    assert all(f"{'h' * 90}{n} (" in joined and f"{'r' * 90}{n}2 " in joined for n in range(200))
    headers = [number for number, line in enumerate(lines) if "DECLARED" in line]
    assert len(lines) / len(headers) < 50


def test_wide_characters_take_two_columns() -> None:
    lines = render(fleet({"w": {"検出": 1, "検" * 50: 1}}), "table").splitlines()
    assert "    検出                        1     1       0" in lines
    assert max(map(cells, lines)) == 80


def test_log_lines_keep_their_spaces_and_lose_their_effects() -> None:
    evidence = ("a\t[b]\x1b[2J\r\n  c", "x" * 80)
    table = render(fleet({}, replace(NO_HOSTS.findings[0], evidence=evidence)), "table")
    assert table.splitlines()[1:5] == [
        r"  | a       [b]\x1b[2J",
        "  |   c",
        "  | " + "x" * 76,
        "  : xxxx",
    ]


def test_a_terminal_gets_the_same_text_in_colour() -> None:
    coloured = render(DRIFTED, "table", Tty())
    assert "\x1b[1;31mDRIFT:\x1b[0m" in coloured
    plain = re.sub(r"\x1b\[[\d;]+m", "", coloured).replace("━", "#").replace("─", ".")
    assert plain == render(DRIFTED, "table")


@pytest.mark.parametrize(("name", "value"), [("NO_COLOR", "1"), ("TERM", "dumb")])
def test_colour_can_be_refused(name: str, value: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv(name, value)
    assert render(DRIFTED, "table", Tty()) == render(DRIFTED, "table")


@pytest.mark.parametrize("columns", [40, 60, 100])
def test_only_a_terminal_sets_the_width(columns: int, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("NO_COLOR", "1")
    report = fleet({"h" * 200: {"r" * 200: 1}})
    assert max(map(len, render(report, "table", Tty()).splitlines())) == columns
    assert max(map(len, render(report, "table", io.StringIO()).splitlines())) == 80


@pytest.mark.parametrize(("share", "filled"), [(0, 0), (0.001, 1), (0.5, 5), (0.999, 9), (1, 10)])
def test_a_bar_is_empty_or_full_only_when_the_resource_is(share: float, filled: int) -> None:
    assert Terminal().bar(share, 10) == "#" * filled + "." * (10 - filled)


def test_bad_input_that_hosts_share_is_said_once_but_drift_for_each() -> None:
    hosts = ("w1", "w2", "w3")
    typo = [
        Finding(Code.VARIABLE_UNKNOWN, host, "ray_resource is unknown", "Add s.") for host in hosts
    ]
    other = Finding(Code.VARIABLE_UNKNOWN, "w2", "ray_label is unknown", "Add s.")
    missing = [Finding(Code.NODE_MISSING, host, "has no node", "Deploy.") for host in hosts]
    table = render(Report("check", findings=(*typo, other, *missing)), "table")
    assert re.findall(r"^error \[.+?\] (.+?):", table, re.MULTILINE) == ["w1, w2, w3", "w2", *hosts]
