"""Makes the cluster's secrets where they belong: the token and the authority on the head."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import certificates, host, tls

DOCUMENTATION = """
module: _credentials
short_description: Make a token, a key or a certificate (private to rayfleet)
description: Only the step C(token) returns a secret, so its task must have C(no_log).
author: The rayfleet maintainers
"""

Asked = Mapping[str, Any]


def _script(asked: Asked, step: str, **arguments: object) -> dict[str, Any]:
    python = Path(asked["env"], "bin/python")
    return host.run_script(python, certificates, {"step": step, **arguments})


def token(_: Asked) -> dict[str, Any]:
    made = not host.read_text(host.TOKEN)
    if made:
        host.write(host.TOKEN, secrets.token_hex(32), 0o640, "ray")
    return {"changed": made, "token": host.TOKEN.read_text()}


def authority(asked: Asked) -> dict[str, Any]:
    made = asked["replace"] or not tls.certificate_in(tls.AUTHORITY)
    if made:
        new = _script(asked, "new_authority", cluster=asked["name"])
        tls.AUTHORITY.parent.mkdir(mode=0o700, exist_ok=True)
        host.write(tls.AUTHORITY, new["private"] + new["certificate"], 0o600)
    return {"changed": made}


def key(asked: Asked) -> dict[str, Any]:
    made = not host.read_json(tls.NEXT_KEY)
    if made:
        host.write(tls.NEXT_KEY, json.dumps(_script(asked, "new_key")), 0o600)
    return {"changed": made, "public_key": host.read_json(tls.NEXT_KEY)["public"]}


def certificate(asked: Asked) -> dict[str, Any]:
    subject = {name: asked[name] for name in ("name", "address", "public_key", "days")}
    issued = _script(asked, "issue", authority=tls.AUTHORITY.read_text(), **subject)
    tls.ISSUED.mkdir(exist_ok=True)  # verifying reads expiry dates here, with no further trip
    host.write(tls.ISSUED / f"{asked['name']}.pem", issued["certificate"], 0o644)
    issued.update(public_key=asked["public_key"], authority=tls.certificate_in(tls.AUTHORITY))
    return {"changed": True, "issued": issued}


def main() -> None:
    steps = {step.__name__: step for step in (token, authority, key, certificate)}
    module = AnsibleModule(
        argument_spec={
            "step": {"type": "str", "required": True, "choices": list(steps)},
            "env": {"type": "str"},
            "name": {"type": "str"},
            "address": {"type": "str"},
            "public_key": {"type": "str"},
            "days": {"type": "int"},
            "replace": {"type": "bool", "default": False},
        }
    )
    try:
        with host.exclusively():
            host.ETC.mkdir(exist_ok=True)
            result = steps[module.params["step"]](module.params)
    except (host.HostError, OSError) as error:
        module.fail_json(f"Could not make the {module.params['step']}: {error}")
    module.exit_json(**result)


if __name__ == "__main__":
    main()
