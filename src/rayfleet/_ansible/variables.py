"""Reading every host's variables as Ansible itself would give them to a task.

`hostvars` lacks role defaults, play variables and role parameters, so this asks the variable
manager. That is semi-private, which is why no other module touches it.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError, AnsibleUndefinedVariable, AnsibleValueOmittedError
from ansible.inventory.manager import IGNORED
from ansible.module_utils._internal._datatag import AnsibleTagHelper
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultSecretsContext
from ansible.template import trust_as_template
from ansible.utils.path import unfrackpath

from rayfleet._declare.node import HostVariables
from rayfleet._declare.sources import VAULT_HINT, is_payload, unread_source, without_quotations
from rayfleet._declare.typos import is_ours
from rayfleet._declare.values import Untemplated, spelled
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors

_OMITTED = object()
_FACTS_PENDING = "the facts are not gathered yet"
_FACT = re.compile(r"'ansible_(?!(host|port|user|password|connection)'|ssh_(?!host_key)|become)")
_NUMBER = r"([\w.+-]+(?::\d[\d.]*)*)"


class Inventory:
    def __init__(self, task: Any, templar: Any) -> None:
        self._task, self._templar = task, templar
        self._manager = task.get_variable_manager()
        self._inventory = self._manager._inventory
        self._play = task.get_play()
        self.groups: Mapping[str, list[str]] = self._inventory.get_groups_dict()
        # Left to itself, the manager lists the play's hosts again for each host.
        self._play_hosts = [host.name for host in self._inventory.get_hosts(self._play.hosts)]
        refuse_errors(map(unread_source, self._unread_files()))

    def _unread_files(self) -> Iterator[Path]:
        read = {Path(source) for source in self._inventory._inventory.processed_sources if source}
        for source in self._inventory._sources:
            # Neither a list of hosts nor Ansible's default has to exist.
            if source and "," not in source and source != "/etc/ansible/hosts":
                files = _files(Path(unfrackpath(source, follow=False)))
                yield from (file for file in files if file not in read and not is_payload(file))

    def within_limit(self) -> set[str]:
        return {host.name for host in self._inventory.get_hosts("all", ignore_restrictions=True)}

    def host(self, name: str) -> HostVariables:
        try:
            variables = self._manager.get_vars(
                play=self._play,
                host=self._inventory.get_host(name),
                task=self._task,
                _hosts=self._play_hosts,
                _hosts_all=self._play_hosts,
            )
        except AnsibleError as error:
            raise RefusalError(_unreadable(name, error)) from None
        templar = self._templar.copy_with_new_env(available_variables=variables)
        gathers = _template(variables.get("ray_gather_facts"), templar)
        if boolean(str(gathers), strict=False) and not _has_facts(variables):
            # A failure that default() cannot hide: a deploy would not see that default.
            failing = trust_as_template(f"{{{{ undef() | mandatory('{_FACTS_PENDING}') }}}}")
            templar.available_variables = {**variables, "ansible_facts": failing}
        return host_variables(name, variables, templar)


def _files(source: Path) -> Iterator[Path]:
    """The files that Ansible tries for one source."""
    if not source.is_dir():
        yield source
        return
    ignored = re.compile(os.fsdecode(IGNORED.pattern))
    for child in sorted(source.iterdir()):
        if not ignored.search(child.name):
            yield from _files(child)


def _unreadable(host: str, error: AnsibleError) -> Finding:
    said = without_quotations(str(error.message))
    # The plugin for host_vars and group_vars wraps the error that knows the place.
    origin = _origin(error.obj) or _origin(getattr(error.__context__, "obj", None))
    place = f" in {origin}" if origin else ""
    hint = VAULT_HINT if "vault secrets" in said else "Correct the file."
    message = f"its variables{place} cannot be read: {said}"
    return Finding(Code.INVENTORY_UNREADABLE, host, message, hint)


def _has_facts(variables: Mapping[str, Any]) -> bool:
    return "system" in variables.get("ansible_facts", {})


def host_variables(name: str, variables: Mapping[str, Any], templar: Any = None) -> HostVariables:
    def value(key: str) -> Any:
        templated = _template(variables.get(key), templar, key)
        return None if templated is _OMITTED else templated

    names = [key for key in variables if str(key)[:3].lower() == "ray"]
    values = {key: value(key) for key in names if is_ours(key)}
    is_local = value("ansible_connection") in ("local", "ansible.builtin.local")
    address = value("ansible_host") or value("ansible_ssh_host")
    if isinstance(address, Untemplated):
        values["ansible_host"] = address
    route = (
        value("ansible_port") or value("ansible_ssh_port") or 22,
        value("ansible_ssh_common_args") or "",
        value("ansible_ssh_extra_args") or "",
    )
    return HostVariables(
        name=name,
        values=values,
        other_names=[str(key) for key in names if not is_ours(key)],
        ssh_address="localhost" if is_local else address if isinstance(address, str) else name,
        route=() if is_local else tuple(map(str, route)),
        base=Path(variables.get("inventory_dir") or Path.cwd()),
        has_facts=_has_facts(variables),
    )


def _template(value: Any, templar: Any, key: object = None) -> Any:
    """Item by item, so that one failure hides no other."""
    if isinstance(value, Mapping):
        entries = ((plain(name), _template(item, templar, name)) for name, item in value.items())
        return {name: item for name, item in entries if item is not _OMITTED}
    if isinstance(value, list):
        items = (_template(item, templar) for item in value)
        return [item for item in items if item is not _OMITTED]
    if templar is None or value is None or isinstance(value, int | float):
        return plain(value, key)
    try:
        return plain(templar.template(value), key)
    except AnsibleValueOmittedError:
        return _OMITTED
    except Exception as error:  # a Vault value fails with no AnsibleError
        return _failure(error, has_facts=_has_facts(templar.available_variables))


def _failure(error: Exception, *, has_facts: bool) -> Untemplated:
    said = str(error)
    if _FACTS_PENDING in said:
        return Untemplated("facts")
    if "undecryptable" in said or "vault secrets" in said:
        return Untemplated("vault")
    if not isinstance(error, AnsibleUndefinedVariable):
        return Untemplated("jinja", said)
    is_fact = _FACT.search(said) or (
        "has no attribute" in said and "ansible_facts" in str(error.obj)
    )
    return Untemplated("facts" if is_fact and not has_facts else "undefined", said)


def plain(value: Any, key: object = None) -> Any:
    """Ansible's tagged and lazy values as built-in types. `key` is what the value is under."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Mapping):
        return {plain(name): plain(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, int | float):
        return _number(value, key)
    return "".join(str(value))


def _number(value: float, key: object) -> float:
    """With its spelling, looked up in the file that it came from."""
    number = int(value) if isinstance(value, int) else float(value)
    origin = _origin(value)
    if origin is None or not origin.path:
        return number
    if origin.col_num:  # YAML, where the number may follow an anchor
        line = "".join(_lines(origin.path)[origin.line_num - 1 : origin.line_num])
        found = re.findall(rf"^(?:&\S+\s+)?{_NUMBER}", line[origin.col_num - 1 :])
    elif isinstance(number, float) and key is not None:  # INI has only lines, and JSON not those
        lines = _lines(origin.path)
        text = "".join(lines[origin.line_num - 1 : origin.line_num] if origin.line_num else lines)
        found = re.findall(
            rf"""(?<![\w.-]){re.escape(str(key))}\\?["']?\s*[:=]\s*{_NUMBER}""", text
        )
    else:
        return number
    for spelling in found:
        with suppress(yaml.YAMLError, ValueError):
            if spelling == str(number) or yaml.safe_load(spelling) == number:
                return spelled(number, spelling)
    return number


def _origin(value: object) -> Any:
    candidates = (value, *AnsibleTagHelper.tags(value))
    return next((tag for tag in candidates if hasattr(tag, "line_num")), None)


@cache
def _lines(path: str) -> list[str]:
    """Through Ansible's loader, since the file may be encrypted."""
    loader = DataLoader()
    if vault := VaultSecretsContext.current(optional=True):
        loader.set_vault_secrets(vault.secrets)
    try:
        return str(loader.get_text_file_contents(path)).removeprefix("\ufeff").splitlines()
    except AnsibleError:
        return []
