"""The text of the inventory's files, by their paths inside it."""

import re
from importlib.resources import files
from math import inf

import yaml

from rayfleet._init.draft import Draft, Variables

_JINJA = re.compile(r"\{[{%#]|^#jinja2:")
_VERSION = re.compile(r"\d+\.\d+\.\d+")


class _Dumper(yaml.SafeDumper):
    """Writes what Ansible will read back unchanged, laid out as people write it."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        tag = "!unsafe" if _JINJA.search(text) else "tag:yaml.org,2002:str"
        return self.represent_scalar(tag, text, style='"' if _VERSION.fullmatch(text) else None)

    def represent_nothing(self, _: None) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:null", "")

    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(type(None), _Dumper.represent_nothing)


def starter_files() -> dict[str, str]:
    return {
        "hosts.yml": _template("starter/hosts.yml"),
        "group_vars/all.yml": _template("starter/group_vars/all.yml"),
        "ansible.cfg": _template("ansible.cfg"),
    }


def converted_files(draft: Draft) -> dict[str, str]:
    groups = {"ray_head": draft.head, "ray_worker": draft.workers}
    hosts = {
        name: {"hosts": {host: variables or None for host, variables in group.hosts.items()}}
        for name, group in groups.items()
    }
    texts = {"hosts.yml": _template("converted/hosts.yml") + _yaml(hosts)}

    on_workers = draft.workers.variables.items()
    shared = dict(item for item in draft.head.variables.items() if item in on_workers)
    group_vars = {"all": draft.cluster | shared}
    for name, group in groups.items():
        group_vars[name] = {k: v for k, v in group.variables.items() if k not in shared}
    for name, variables in group_vars.items():
        if variables:
            path = f"group_vars/{name}.yml"
            texts[path] = _template(f"converted/{path}") + _yaml(variables)
    return texts | {"ansible.cfg": _template("ansible.cfg")}


def _template(name: str) -> str:
    return files("rayfleet._init").joinpath(f"templates/{name}").read_text(encoding="utf-8")


def _yaml(data: Variables) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=inf)
