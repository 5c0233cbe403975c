"""The specs, the roles' argument_specs and docs/variables.md say the same."""

import re
from pathlib import Path
from typing import Any

import pytest
import yaml

from rayfleet._declare.network import HEAD_PORTS, NODE_PORTS
from rayfleet._declare.spec import LAYERED, VARIABLES, NodeSpec, Settings, variables_of

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/variables.md").read_text()
SECRET = {"ray_env", *(v.name for _, v in variables_of(Settings) if v.secret)}


def rows(heading: str) -> dict[str, list[str]]:
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    found = re.findall(r"^\| `(\w+)` \| (.*) \|$", section, re.MULTILINE)
    return {name: cells.split(" | ") for name, cells in found}


def options(role: str) -> Any:
    text = (ROOT / "roles" / role / "meta/argument_specs.yml").read_text()
    return yaml.safe_load(text)["argument_specs"]["main"]["options"]


DOCUMENTED = rows("Per host") | rows("Cluster-wide")


def test_each_variable_is_listed_under_its_scope() -> None:
    assert set(rows("Cluster-wide")) == {v.name for _, v in variables_of(Settings)}
    assert set(rows("Per host")) == {*LAYERED, *(v.name for _, v in variables_of(NodeSpec))}


def test_the_documented_defaults_are_the_real_ones() -> None:
    for spec in (Settings, NodeSpec):
        for field, variable in variables_of(spec):
            default, written = getattr(spec, field, None), DOCUMENTED[variable.name][0]
            if default not in (None, ()):
                assert variable.parse(yaml.safe_load(written.strip("`"))) == default, variable.name


def test_the_documented_ports_are_the_real_ones() -> None:
    assert {name: int(cells[0]) for name, cells in rows("Ports").items()} == HEAD_PORTS | NODE_PORTS


def test_secrets_are_marked() -> None:
    assert {name for name, (_, text) in DOCUMENTED.items() if text.endswith("Secret.")} == SECRET
    assert {name for name, option in options("ray_head").items() if option.get("no_log")} == SECRET


@pytest.mark.parametrize("role", ["ray_head", "ray_worker"])
def test_the_roles_describe_each_variable_as_the_page_does(role: str) -> None:
    described = options(role)
    assert set(described) == VARIABLES
    for name, option in described.items():
        default, meaning = DOCUMENTED[name]
        description = re.sub(r"C\((.*?)\)", r"`\1`", option["description"])
        assert description.startswith(meaning.removesuffix(" Secret."))
        assert description.endswith(f"Default: {default}.")


def test_the_roles_leave_validation_and_defaults_to_the_specs() -> None:
    for option in options("ray_head").values():
        assert option["type"] in ("raw", "str")
        assert option.keys() <= {"type", "description", "no_log"}
