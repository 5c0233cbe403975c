"""Returns what a backup holds of a head. Changes nothing."""

from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import credentials, host, layout

DOCUMENTATION = """
module: _read_secrets
short_description: Read the token, the authority and the lock (private to rayfleet)
description: Its answer holds secrets, which the step that runs it keeps out of the log.
author: The rayfleet maintainers
"""


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    paths = (layout.RECORD, layout.TOKEN, layout.AUTHORITY, layout.LOCK, layout.UNDERWAY)
    files = {path: text for path in paths if (text := host.read_text(path)) is not None}
    module.exit_json(
        changed=False, secrets={"files": files, "token_flaw": credentials.token_flaw()}
    )


if __name__ == "__main__":
    main()
