"""Ports that stay free until a test's server takes them.

Any outgoing connection could take one that the kernel has chosen. These lie below the kernel's
range, and no two of pytest's processes share one.
"""

import os
import socket
from contextlib import suppress
from itertools import cycle

_PROCESSES = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_THIS_ONE = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = cycle(range(21000 + _THIS_ONE, 31000, _PROCESSES))


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_OWN_PORTS))):
            return port
