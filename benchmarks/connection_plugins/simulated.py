"""An Ansible connection to a host that does not exist."""

from pathlib import Path
from typing import Self

from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: simulated
short_description: Answers every module with the content of a file
description: Nothing is run or sent. Ansible still builds each module and reads its result.
author: The rayfleet maintainers
options:
  answer:
    description: The file with the JSON that this host's modules return.
    vars: [{name: simulated_answer}]
"""


class Connection(ConnectionBase):  # type: ignore[misc]
    transport = "simulated"
    has_pipelining = True

    def _connect(self) -> Self:
        return self

    def is_pipelining_enabled(self, wrap_async: bool = False) -> bool:
        return True

    def exec_command(self, *_: object, **__: object) -> tuple[int, bytes, bytes]:
        return 0, Path(self.get_option("answer")).read_bytes(), b""

    def put_file(self, in_path: str, out_path: str) -> None:
        raise NotImplementedError

    fetch_file = put_file

    def close(self) -> None:
        pass
