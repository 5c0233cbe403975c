"""Two waits that libraries would add to every command."""

import subprocess
import sys

import pytest
from ptyprocess import PtyProcess

from rayfleet._ansible import terminals

IMPORT_RAY = """
import sys
from rayfleet._host.in_ray.deferring import put_off
with put_off("requests"):
    import ray
    import requests as stand_in
assert "requests" not in sys.modules and "urllib3" not in sys.modules
import requests
assert requests is not stand_in and stand_in.Session is requests.Session
"""
USE_IT_MEANWHILE = """
import sys
from rayfleet._host.in_ray.deferring import put_off
with put_off("requests"):
    from requests import Session
assert sys.modules["requests"].Session is Session
with put_off("requests"):
    import requests
assert sys.modules["requests"] is requests and requests.__file__
"""


@pytest.mark.parametrize("script", [IMPORT_RAY, USE_IT_MEANWHILE], ids=["unused", "used"])
def test_a_module_that_is_put_off_is_imported_when_it_is_used_and_no_sooner(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_closing_a_terminal_waits_only_for_a_program_that_still_runs():
    terminals.close_at_once_when_done()
    ended, running = PtyProcess.spawn(["true"]), PtyProcess.spawn(["sleep", "60"])
    ended.wait()
    for terminal in (ended, running):
        terminal.close()
        assert terminal.closed
        assert not terminal.isalive()
    assert ended.delayafterclose == 0 < running.delayafterclose
