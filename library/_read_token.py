"""Returns the host's token. Changes nothing."""

from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import host, layout

DOCUMENTATION = """
module: _read_token
short_description: Read the token (private to rayfleet)
description: Its answer is a secret, which the step that runs it keeps out of the log.
author: The rayfleet maintainers
"""


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    module.exit_json(changed=False, token=host.read_text(layout.TOKEN) or "")


if __name__ == "__main__":
    main()
