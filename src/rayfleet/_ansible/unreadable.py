"""A callback plugin that names the file which Ansible is about to stop at.

Ansible reads the variables of a play's first host before any task of ours can run, and reports a
syntax error in host_vars or group_vars with no file or line.
"""

import json
from pathlib import Path
from typing import Any

from ansible.plugins.callback import CallbackBase

from rayfleet._ansible.variables import unreadable_for
from rayfleet._report import Report


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "rayfleet_unreadable"

    def v2_playbook_on_play_start(self, play: Any) -> None:
        self.disabled = True  # later plays have the same files
        if finding := unreadable_for(play):
            self._display.display("\n".join(finding.lines()), stderr=True)
            if path := play.get_variable_manager().extra_vars.get("__ray_output"):
                Path(path).write_text(json.dumps(Report("check", findings=(finding,)).to_dict()))
