"""The step that sends a host its packages and has it build its environment."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rayfleet._ansible import store
from rayfleet._ansible.step import Result, Step


class Install(Step):
    """Unlike `copy`, this reads the archive once on each side: the module checks each file."""

    def act(self, **_: Any) -> Result:
        environment = dict(store.get("plan", self.host)["install"])
        delivery = None
        if source := environment.pop("source"):
            delivery = self._connection._shell.join_path(self._make_tmp_path(), "delivery.tar")
            with self._uncompressed():
                self._transfer_file(source, delivery)
        arguments = {"environment": environment, "delivery": delivery}
        return dict(self._execute_module(module_args=arguments, task_vars=self.variables))

    @contextmanager
    def _uncompressed(self) -> Iterator[None]:
        """Ansible has SSH compress by default, which for wheels takes longer than sending them."""
        connection = self._connection
        usual = connection.get_option("ssh_args") if connection.transport == "ssh" else ""
        words = shlex.split(usual or "")
        if "-C" not in words:
            yield
            return
        words.remove("-C")
        connection.set_option("ssh_args", shlex.join(["-oControlPath=none", *words]))
        try:
            yield
        finally:
            connection.set_option("ssh_args", usual)
