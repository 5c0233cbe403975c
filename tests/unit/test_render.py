"""The four formats, read back as their readers would read them."""

import io
import json
import re
import subprocess
import sys
import time
from dataclasses import replace
from datetime import date
from html.parser import HTMLParser
from importlib.resources import files
from pathlib import Path
from typing import Any

import pytest
import yaml
from jsonschema import Draft202012Validator

from rayfleet import CheckResult
from rayfleet._findings import Code, Finding
from rayfleet._render import FORMATS, Format, html, render, table
from rayfleet._report import AppReport, Declared, HostReport, Live, Report, Run

GIB = 2**30
SCHEMA = json.loads(files("rayfleet").joinpath("report.schema.json").read_text())
ALERTS = Path(__file__).parents[2] / "roles/ray_node/files/ray-alerts.yml"
MARKUP = '[red]<script>"a\\b"&\x1b[2J\u202e\n'

DRIFTED = Report(
    "verify",
    "lab",
    hosts={
        "head": HostReport("head", Declared({"CPU": 0}, {}), Live({}, {}, "a1", "10.0.0.1")),
        "w1": HostReport(
            "worker",
            Declared({"gpu": 2, "slot": 4}, {"gpu": "a", "rayfleet/host": "w1"}),
            Live({"CPU": 8, "gpu": 2, "slot": 3}, {"gpu": "b"}, "b2", "10.0.0.2", {"gpu": 1}),
        ),
        "w2": HostReport("worker", Declared({"slot": 1}, {})),
    },
    findings=(
        Finding(Code.WORK_QUEUED, None, "1 actor waits", "Wait.", "warning"),
        Finding(Code.RESOURCE_QUANTITY, "w1", "slot is 3, not 4", "Deploy.", subject="slot"),
        Finding(Code.LABEL_DRIFT, "w1", "gpu is b, not a", "Deploy.", subject="gpu"),
        Finding(Code.DISK_FULL, "w2", "/var is full", "Make room.", evidence=("No space",)),
    ),
    declared_totals={"CPU": None, "gpu": 2, "slot": 5},
    live_totals={"CPU": 8, "gpu": 2, "slot": 3, "node:10.0.0.1": 1},
    checked_at=1_800_000_000.5,
)
RESULTS = {"disk": CheckResult(True, "fine"), "usb": CheckResult(False, "looking\nno camera")}
CHECKS = Report("verify", "lab", {"w1": HostReport("worker", Declared({}, {}), None, RESULTS)})
CHECKED = Report(
    "check",
    "lab",
    {"w": HostReport("worker", Declared({"slot": None}, {"zone": "a"}, {"slot": "memory / 4GiB"}))},
    declared_totals={"slot": None},
)
HEAD_DOWN = replace(
    DRIFTED,
    hosts={name: replace(host, live=None) for name, host in DRIFTED.hosts.items()},
    findings=(Finding(Code.HEAD_DOWN, "head", "no answer", "Start it."),),
    live_totals=None,
)
NO_HOSTS = Report("verify", findings=(Finding(Code.HEAD_COUNT, None, "no head", "Add one."),))


def fleet(hosts: dict[str, dict[str, int]], *findings: Finding) -> Report:
    """Workers that are live as declared."""
    reports = {
        name: HostReport("worker", Declared({**offer}, {}), Live({**offer}, {}, "id", "10.0.0.9"))
        for name, offer in hosts.items()
    }
    return Report("verify", "lab", reports, findings, live_totals={})


def own_names(size: int) -> Report:
    return fleet({f"{'h' * 90}{n}": {"CPU": 8, f"{'r' * 90}{n}": 2} for n in range(size)})


def named(name: str) -> Report:
    finding = Finding(Code.RESOURCE_EXTRA, name, name, name, subject=name, evidence=(name,))
    return replace(fleet({name: {name: 1}}, finding), cluster=name)


class Page(HTMLParser):
    def __init__(self, report: Report) -> None:
        super().__init__()
        self.tags: list[tuple[str, dict[str, str | None]]] = []
        self.rows: list[list[str]] = []
        self._in_row = False
        self.feed(render(report, "html"))
        self.rows = [[" ".join(cell.split()) for cell in row] for row in self.rows]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append((tag, dict(attrs)))
        if tag == "tr":
            self.rows.append([])
            self._in_row = True
        elif tag in ("th", "td"):
            self.rows[-1].append("")

    def handle_endtag(self, tag: str) -> None:
        self._in_row &= tag != "tr"

    def handle_data(self, data: str) -> None:
        if self._in_row and self.rows[-1]:
            self.rows[-1][-1] += data


def samples(report: Report) -> list[str]:
    return [line for line in render(report, "prometheus").splitlines() if line[0] != "#"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("encoding", ["ascii", "latin-1", "utf-8"])
def test_names_can_be_written_to_the_stream_and_do_not_act(format: Format, encoding: str) -> None:
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    text = render(named(f"é検\udc80{MARKUP}"), format, stream)
    stream.write(text)
    assert text.replace("\n", "").isprintable()


def test_only_the_page_imports_a_library() -> None:
    script = """if True:
        import sys
        from rayfleet._render import Report, render
        for format in ("table", "json", "prometheus"):
            render(Report("check"), format)
        sys.exit(bool({"jinja2", "rich"} & sys.modules.keys()))
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("format", FORMATS)
def test_a_thousand_hosts_are_quick(format: Format) -> None:
    report, start = own_names(1000), time.process_time()
    render(report, format)
    assert time.process_time() - start < 1


@pytest.mark.parametrize("report", [DRIFTED, CHECKED, HEAD_DOWN, NO_HOSTS])
def test_json_fits_the_schema_and_reads_back(report: Report) -> None:
    data = json.loads(render(report, "json"))
    Draft202012Validator.check_schema(SCHEMA)
    Draft202012Validator(SCHEMA).validate(data)
    assert Report.from_dict(data) == report


def test_the_schema_admits_additions_but_not_omissions() -> None:
    data: dict[str, Any] = DRIFTED.to_dict() | {"later": 1}
    data["findings"][0] |= {"code": "from-the-future", "later": 1}
    assert Draft202012Validator(SCHEMA).is_valid(data)
    del data["hosts"]["w1"]["live"]["node_id"]
    assert not Draft202012Validator(SCHEMA).is_valid(data)


@pytest.mark.parametrize(("value", "text"), [(float("nan"), "NaN"), (date.min, "0001-01-01")])
def test_json_quotes_values_that_it_has_no_form_for(value: Any, text: str) -> None:
    report = fleet({}, Finding(Code.VALUE_INVALID, None, "", "", actual=value))
    assert json.loads(render(report, "json"))["findings"][0]["actual"] == text


def test_metrics() -> None:
    assert set(samples(DRIFTED.with_findings(DRIFTED.findings[0]))) >= {
        'rayfleet_status{cluster="lab"} 1',
        'rayfleet_check_timestamp_seconds{cluster="lab"} 1800000000.5',
        'rayfleet_host_up{cluster="lab",host="w1",role="worker"} 1',
        'rayfleet_host_up{cluster="lab",host="w2",role="worker"} 0',
        'rayfleet_resource_declared{cluster="lab",host="w1",resource="slot"} 4',
        'rayfleet_resource_live{cluster="lab",host="w1",resource="slot"} 3',
        'rayfleet_resource_in_use{cluster="lab",host="w1",resource="slot"} 0',
        'rayfleet_resource_in_use{cluster="lab",host="w1",resource="gpu"} 1',
        'rayfleet_findings{cluster="lab",code="work-queued",host="",severity="warning"} 2',
    }


def test_metrics_keep_every_byte_and_escape_labels() -> None:
    assert (
        r'rayfleet_resource_live{cluster="lab",host="a\"b\\c\nd",resource="memory"} 142807662593'
        in samples(fleet({'a"b\\c\nd': {"memory": 133 * GIB + 1}}))
    )


def test_no_series_is_repeated() -> None:
    series = [line.rpartition(" ")[0] for line in samples(fleet({"w": {"\x1b": 1, r"\x1b": 2}}))]
    assert len(series) == len(set(series))


def test_a_head_that_is_down_says_nothing_of_the_hosts() -> None:
    assert samples(HEAD_DOWN)[0] == 'rayfleet_status{cluster="lab"} 3'
    assert "rayfleet_host_up" not in render(HEAD_DOWN, "prometheus")
    assert Page(HEAD_DOWN).rows[-1] == ["w2 not checked worker", "", "1", ""]


def test_checks_and_the_last_line_of_a_failing_one_are_metrics() -> None:
    assert [line for line in samples(CHECKS) if "check=" in line] == [
        'rayfleet_check_ok{cluster="lab",host="w1",check="disk"} 1',
        'rayfleet_check_ok{cluster="lab",host="w1",check="usb"} 0',
        'rayfleet_check_failure_info{cluster="lab",host="w1",check="usb",output="no camera"} 1',
    ]


APPS = Report(
    "verify",
    "lab",
    apps={
        "detect": AppReport("serve", "running", "abc", {"Detector": {"w1": 2}}),
        "report": AppReport("schedule", "scheduled", "def", {}, Run(60, 70, "exited with 3"), 120),
    },
)


def test_apps_are_shown_with_their_versions_replicas_and_runs() -> None:
    assert Report.from_dict(APPS.to_dict()) == APPS
    assert {
        'rayfleet_app_replicas{cluster="lab",app="detect",deployment="Detector",host="w1"} 2',
        'rayfleet_app_last_run_ok{cluster="lab",app="report"} 0',
        'rayfleet_app_next_run_timestamp_seconds{cluster="lab",app="report"} 120',
    } <= set(samples(APPS))
    for shown in (table.render(APPS), html.render(APPS)):
        assert "Detector: 2 on w1" in shown
        assert "last run 1970-01-01 00:01:00 UTC: exited with 3" in shown


def test_alerts_use_metrics_and_codes_that_exist() -> None:
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    expressions = " ".join(rule["expr"] for rule in group["rules"])
    metrics = {
        line.partition("{")[0] for line in (*samples(DRIFTED), *samples(CHECKS), *samples(APPS))
    }
    assert set(re.findall(r"rayfleet_\w+", expressions)) <= metrics
    codes = "|".join(re.findall(r'code=~?"(.*?)"', expressions)).split("|")
    assert {Code.APP_DOWN, Code.MAJORITY_AT_RISK} <= set(codes) <= set(Code)


def test_the_page_maps_hosts_by_resources_with_drift_first() -> None:
    page = Page(DRIFTED)
    w1 = 'w1 drift worker, 10.0.0.2 resource-quantity, label-drift gpu: declared "a", live "b"'
    assert page.rows == [
        ["Host", "CPU", "slot", "gpu"],
        [w1, "0 / 8", "0 / 3 declared 4", "1 / 2"],
        ["w2 no node worker disk-full", "", "not live declared 1", ""],
        ["head ok head, 10.0.0.1", "0 / 0", "", ""],
    ]
    assert ("i", {"style": "width:50.0%"}) in page.tags


def test_resources_of_one_host_share_a_column() -> None:
    header, *rows = Page(own_names(200)).rows
    assert header == ["Host", "CPU", "Other resources"]
    assert rows[199][2] == f"{'r' * 90}199 0 / 2"


@pytest.mark.parametrize("report", [named(MARKUP), own_names(20), CHECKED, NO_HOSTS])
def test_the_page_loads_nothing_and_runs_nothing(report: Report) -> None:
    for tag, attributes in Page(report).tags:
        assert tag not in ("script", "link", "img")
        assert (attributes.get("href") or "#").startswith("#")


def test_names_are_text_on_the_page() -> None:
    assert Page(named(MARKUP)).rows[0][1] == r'[red]<script>"a\b"&\x1b[2J\u202e\n'
