"""Reading every host's variables as Ansible itself would give them to a task.

`hostvars` lacks role defaults, play variables and role parameters, so this asks the variable
manager. That is semi-private, which is why no other module touches it.
"""

import linecache
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError, AnsibleUndefinedVariable
from ansible.module_utils._internal._datatag import AnsibleTagHelper

from rayfleet._declare.node import HostVariables
from rayfleet._declare.typos import is_ours
from rayfleet._declare.values import SpelledFloat, SpelledInt, Untemplated

_ROUTE = ("ansible_port", "ansible_ssh_port", "ansible_ssh_common_args", "ansible_ssh_extra_args")


class Inventory:
    def __init__(self, task: Any, templar: Any) -> None:
        self._task, self._templar = task, templar
        self._manager = task.get_variable_manager()
        self._inventory = self._manager._inventory
        self._play = task.get_play()
        self.groups: Mapping[str, list[str]] = self._inventory.get_groups_dict()
        # Left to itself, the manager lists the play's hosts again for each host.
        self._play_hosts = [host.name for host in self._inventory.get_hosts(self._play.hosts)]

    def within_limit(self) -> set[str]:
        return {host.name for host in self._inventory.get_hosts("all", ignore_restrictions=True)}

    def host(self, name: str) -> HostVariables:
        variables = self._manager.get_vars(
            play=self._play,
            host=self._inventory.get_host(name),
            task=self._task,
            _hosts=self._play_hosts,
            _hosts_all=self._play_hosts,
        )
        templar = self._templar.copy_with_new_env(available_variables=variables)
        return host_variables(name, variables, templar)


def host_variables(name: str, variables: Mapping[str, Any], templar: Any = None) -> HostVariables:
    def value(key: str) -> Any:
        return _template(variables.get(key), templar)

    names = [key for key in variables if key[:3].lower() == "ray"]
    is_local = value("ansible_connection") in ("local", "ansible.builtin.local")
    address = value("ansible_host") or value("ansible_ssh_host")
    return HostVariables(
        name=name,
        values={key: value(key) for key in names if is_ours(key)},
        other_names=[str(key) for key in names if not is_ours(key)],
        ssh_address="localhost" if is_local else address if isinstance(address, str) else name,
        route=() if is_local else tuple(str(value(key)) for key in _ROUTE),
        base=Path(variables.get("inventory_dir") or Path.cwd()),
        has_facts="system" in variables.get("ansible_facts", {}),
    )


def _template(value: Any, templar: Any) -> Any:
    """Item by item, so that one failure hides no other."""
    if isinstance(value, Mapping):
        return {plain(key): _template(item, templar) for key, item in value.items()}
    if isinstance(value, list):
        return [_template(item, templar) for item in value]
    if templar is None or value is None or isinstance(value, int | float):
        return plain(value)
    try:
        return plain(templar.template(value))
    except AnsibleError as error:
        said = f"{error.message} {error.obj}"
        needs_facts = isinstance(error, AnsibleUndefinedVariable) and "ansible_" in said
        return Untemplated(str(error.message), needs_facts)


def plain(value: Any) -> Any:
    """Ansible's tagged and lazy values as built-in types."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, int | float):
        return _number(value)
    return "".join(str(value))


def _number(value: float) -> float:
    number = int(value) if isinstance(value, int) else float(value)
    for origin in AnsibleTagHelper.tags(value):
        if not getattr(origin, "col_num", None) or not origin.path:
            continue
        rest = linecache.getline(origin.path, origin.line_num)[origin.col_num - 1 :]
        token = re.match(r"[\w.+-]+(:\d[\d.]*)*", rest)
        with suppress(yaml.YAMLError):
            if token and token[0] != str(number) and yaml.safe_load(token[0]) == number:
                spelled = SpelledInt(number) if isinstance(number, int) else SpelledFloat(number)
                spelled.spelling = token[0]
                return spelled
    return number
