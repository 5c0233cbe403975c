"""The plan of this run: a host's part of it, or with no host, the overview."""

from typing import Any

from ansible.plugins.lookup import LookupBase

from rayfleet._ansible import store

DOCUMENTATION = """
name: _plan
short_description: The plan of the current run (private to rayfleet)
description: Returns the given host's part of the plan, or the overview. Empty before planning.
author: The rayfleet maintainers
"""


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: object = None, **_: Any) -> list[Any]:
        return [store.get("plan", *terms) or {}]
