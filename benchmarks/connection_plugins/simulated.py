"""An Ansible connection to a host that does not exist."""

import json
import re
from base64 import b64decode
from pathlib import Path
from typing import Self

from ansible.plugins.connection import ConnectionBase

from rayfleet._host.calls.apply import Apply, Outcome
from rayfleet._host.calls.read_cluster import ReadCluster
from rayfleet._host.wire import messages

DOCUMENTATION = """
name: simulated
short_description: Answers every module with the content of a file
description:
  - Nothing is run or sent. Ansible still builds each module and reads its result.
  - A call that has no file succeeds, and has nothing to tell.
author: The rayfleet maintainers
options:
  answer:
    description: The files with the JSON that this host returns, less the dot and the call's name.
    vars: [{name: simulated_answer}]
"""


class Connection(ConnectionBase):  # type: ignore[misc]
    transport = "simulated"
    has_pipelining = True

    def _connect(self) -> Self:
        return self

    def is_pipelining_enabled(self, wrap_async: bool = False) -> bool:
        return True

    def exec_command(self, _: str, in_data: bytes, **__: object) -> tuple[int, bytes, bytes]:
        request = re.search(rb'"call": "([\w+/=]+)"', in_data)
        call = messages.decode(b64decode(request[1]).decode()) if request else None
        kept = Path(f"{self.get_option('answer')}.{type(call).__name__ if call else 'Observe'}")
        if isinstance(call, ReadCluster) and len(call.about) == 1:
            kept = Path(f"{kept}.{call.about[0]}")
        if kept.exists():
            return 0, kept.read_bytes(), b""
        answer = Outcome() if isinstance(call, Apply) else None
        return 0, json.dumps({"answer": messages.encode(answer)}).encode(), b""

    def put_file(self, in_path: str, out_path: str) -> None:
        raise NotImplementedError

    fetch_file = put_file

    def close(self) -> None:
        pass
