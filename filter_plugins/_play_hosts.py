from collections.abc import Mapping, Sequence

DOCUMENTATION = """
name: _play_hosts
short_description: The host pattern of our plays (private to rayfleet)
description:
  - Our groups. If both are empty, a pattern that is never empty, since Ansible would skip the play
    and report success. Its first task then refuses, before any host is contacted.
author: The rayfleet maintainers
"""


def play_hosts(groups: Mapping[str, Sequence[str]]) -> list[str]:
    return [name for name in ("ray_head", "ray_worker") if groups.get(name)] or ["localhost", "all"]


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"_play_hosts": play_hosts}
