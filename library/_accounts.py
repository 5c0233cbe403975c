"""Makes the service's account, and sets who is in its group."""

from __future__ import annotations

import grp
import pwd
from collections.abc import Callable

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import host

DOCUMENTATION = """
module: _accounts
short_description: Make the user and group ray (private to rayfleet)
description: One trip, where the modules group, user and command would take three.
author: The rayfleet maintainers
"""


def _exists(lookup: Callable[[str], object]) -> bool:
    try:
        lookup("ray")
    except KeyError:
        return False
    return True


def _commands(members: list[list[str]]) -> list[tuple[str, ...]]:
    commands: list[tuple[str, ...]] = []
    if not _exists(grp.getgrnam):
        commands.append(("groupadd", "--system", "ray"))
    if not _exists(pwd.getpwnam):
        home = (f"--home-dir={host.HOME}", "--no-create-home", "--shell=/usr/sbin/nologin")
        comment = f"--comment={host.ACCOUNT_COMMENT}"
        commands.append(("useradd", "--system", "--gid=ray", comment, *home, "ray"))
    # Unlike usermod, gpasswd also takes logins that come from a directory service.
    return commands + [("gpasswd", *change, "ray") for change in members]


def main() -> None:
    module = AnsibleModule({"members": {"type": "list", "elements": "list", "default": []}})
    try:
        with host.exclusively():
            commands = _commands(module.params["members"])
            for program, *arguments in commands:
                host.run(module.get_bin_path(program, required=True), *arguments)
    except host.HostError as error:
        module.fail_json(f"Could not set up the accounts: {error}")
    module.exit_json(changed=bool(commands))


if __name__ == "__main__":
    main()
