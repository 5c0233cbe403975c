"""Write the tables of docs/variables.md and the roles' argument specs from the catalog."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from textwrap import fill

from rayfleet._declare.catalog import CLUSTER_WIDE, LAYERED, PER_HOST, WITH_LAYERS, Variable
from rayfleet._declare.spec import NodeSpec, Settings

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/variables.md"
SPECS = ROOT / "roles/ray_head/meta/argument_specs.yml"  # ray_worker's is a link to it
SCOPES = {
    "Per host": (NodeSpec, WITH_LAYERS | PER_HOST),
    "Cluster-wide": (Settings, CLUSTER_WIDE),
}
_SPECS_START = """\
---
# Made by `python -m tools.reference`. rayfleet does the validation and holds the defaults, so an
# option is `raw` wherever Ansible's own check would reject a spelling that rayfleet accepts.
argument_specs:
  main:
    short_description: Make a host a node of a Ray cluster
    description:
      - Apply C(ray_head) to the group C(ray_head), and C(ray_worker) to the group C(ray_worker).
      - Maps and lists may also be given as JSON or Python text. Relative paths start at the inventory.
    author: The rayfleet maintainers
    options:
"""  # noqa: E501


def _with_defaults(spec: type, table: Mapping[str, Variable]) -> Iterator[tuple[Variable, str]]:
    for field, variable in table.items():
        default = getattr(spec, field, None)
        if variable.unset or default in (None, ()):
            yield variable, variable.unset or "none"
        elif isinstance(default, tuple):
            yield variable, f"`[{', '.join(default)}]`"
        else:
            yield variable, f"`{str(default).lower()}`"


def _page() -> str:
    """The page as it is, with the first table under each scope's heading made anew."""
    page = PAGE.read_text()
    for heading, scope in SCOPES.items():
        rows = "".join(
            f"| `{v.name}` | {default} | {v.meaning}{' Secret.' if v.secret else ''} |\n"
            for v, default in _with_defaults(*scope)
        )
        table = re.search(rf"^## {heading}\n(?s:.*?)^\|-.*\n((?:\|.*\n)*)", page, re.MULTILINE)
        if not table:
            raise SystemExit(f"{PAGE} has no table under the heading {heading}")
        page = page[: table.start(1)] + rows + page[table.end(1) :]
    return page


def _option(variable: Variable, scope: str, default: str) -> str:
    if variable.name in LAYERED:
        scope += f"; layers named `{variable.name}__*` merge under it"
    text = re.sub(r"`(.*?)`", r"C(\1)", f"{variable.meaning} {scope}. Default: {default}.")
    margin = " " * 10
    lines = [
        f"      {variable.name}:",
        f"        type: {'str' if variable.is_text else 'raw'}",
        *(["        no_log: true"] if variable.secret else []),
        "        description: >-",
        fill(text, 100, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False),
    ]
    return "".join(f"{line}\n" for line in lines)


def files() -> dict[Path, str]:
    options = (
        _option(variable, heading, default)
        for heading, scope in SCOPES.items()
        for variable, default in _with_defaults(*scope)
    )
    return {PAGE: _page(), SPECS: _SPECS_START + "".join(options)}


if __name__ == "__main__":
    for path, content in files().items():
        path.write_text(content)
