"""The steps that write files on the controller: the log archive and Prometheus's settings."""

import base64
import tarfile
import time
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from rayfleet._ansible import store
from rayfleet._ansible.step import HostLostError, Result, Step
from rayfleet._ansible.verifying import Comparing
from rayfleet._packages.cache import appearing
from rayfleet._verify import monitoring


class FetchLogs(Step):
    def act(self, **_: Any) -> Result:
        try:
            packed = self.module("_pack_logs", {"folder": self.host})["packed"]
        except HostLostError as error:
            return {"unreachable": True, "msg": str(error)}
        (store.folder("logs") / self.host).write_bytes(base64.b64decode(packed))
        return {}


class ArchiveLogs(Step):
    def act(self, folder: str = ".", **_: Any) -> Result:
        path = Path(folder, time.strftime("ray-logs-%Y%m%d-%H%M%S.tar.gz")).expanduser().resolve()
        if not self._task.check_mode:
            with (
                appearing(path) as partial,
                tarfile.open(partial, "w:gz") as archive,
            ):
                for packed in sorted(store.folder("logs").iterdir()):
                    with tarfile.open(packed) as part:
                        for member in part:
                            archive.addfile(member, part.extractfile(member))
            Display().display(f"  Wrote {path}")
        return {"changed": True, "path": str(path)}


class WriteMonitoring(Comparing):
    def act(self, folder: str = ".", token: str = "", **_: Any) -> Result:
        fleet, target = self.current.fleet, Path(folder).expanduser().resolve()
        stale = {
            name: content
            for name, content in monitoring.files(fleet, self.read(fleet.head), token).items()
            if not (target / name).exists() or (target / name).read_text() != content
        }
        for name, content in stale.items() if not self._task.check_mode else ():
            with appearing(target / name) as partial:
                partial.write_text(content)
                partial.chmod(0o600 if name == monitoring.TOKEN_FILE else 0o644)
        Display().display(f"  For Prometheus: --config.file={target}/prometheus.yml")
        return {"changed": bool(stale)}
