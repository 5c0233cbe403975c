"""Answers with the id of the host's present boot, and whether it leads. Changes nothing."""

from __future__ import annotations

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import host, layout

DOCUMENTATION = """
module: _reach
short_description: See that a host answers (private to rayfleet)
description: Returns the id of the present boot, or nothing while the host boots or shuts down.
author: The rayfleet maintainers
"""


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    boot = None if Path("/run/nologin").exists() else host.boot_id()
    standing = {
        "is_head": host.read_map(layout.RECORD).get("role") == "head",
        "leads": Path(layout.LEADING).exists(),
    }
    module.exit_json(changed=False, boot=boot, standing=standing)


if __name__ == "__main__":
    main()
