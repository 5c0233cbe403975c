"""Returns what Prometheus and Grafana need of the head. Changes nothing."""

from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import dashboards, host, layout

DOCUMENTATION = """
module: _read_monitoring
short_description: Read the token and Ray's dashboards (private to rayfleet)
description: Its answer holds a secret, which the step that runs it keeps out of the log.
author: The rayfleet maintainers
"""


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    try:
        made = host.run_script(f"{layout.CURRENT}/bin/python", dashboards, {}, user="ray", env={})
    except host.HostError as error:
        module.fail_json(f"Could not make Ray's dashboards: {error}")
    token = host.read_text(layout.TOKEN) or ""
    module.exit_json(changed=False, monitoring={"token": token, "dashboards": made})


if __name__ == "__main__":
    main()
