"""The steps that write files on the controller: logs, a backup, and Prometheus's settings."""

import base64
import tarfile
import time
from collections.abc import Sequence
from pathlib import Path

from rayfleet import _backup
from rayfleet._ansible import handed, store
from rayfleet._ansible.declaring import backup_path
from rayfleet._ansible.step import HostLostError, Result, Step
from rayfleet._findings import Finding
from rayfleet._host.calls.pack_logs import PackLogs
from rayfleet._host.calls.read_monitoring import ReadMonitoring
from rayfleet._host.calls.read_secrets import ReadSecrets
from rayfleet._packages.cache import appearing
from rayfleet._report import Report
from rayfleet._verify import monitoring
from rayfleet._verify.diagnose import unreachable


def fetch_logs(step: Step) -> Result:
    try:
        packed = step.call(PackLogs(step.host))
    except HostLostError as error:
        handed.LOST.put(str(error), step.host)
        return {"unreachable": True, "msg": str(error)}
    (store.folder("logs") / step.host).write_bytes(base64.b64decode(packed))
    return {}


def archive_logs(step: Step, folder: str = ".") -> Result:
    path = Path(folder, time.strftime("ray-logs-%Y%m%d-%H%M%S.tar.gz")).expanduser().resolve()
    if not step.check_mode:
        with (
            appearing(path) as partial,
            tarfile.open(partial, "w:gz") as archive,
        ):
            for packed in sorted(store.folder("logs").iterdir()):
                with tarfile.open(packed) as part:
                    for member in part:
                        archive.addfile(member, part.extractfile(member))
        missed = [unreachable(*why) for why in handed.LOST.get_all().items()]
        _conclude(step, f"Wrote {path}", findings=missed)
    return {"changed": True, "path": str(path)}


def write_backup(step: Step, file: str = "") -> Result:
    fleet, path = step.current.fleet, backup_path(file)
    step.conceal_answers()
    backup = _backup.of_head(fleet, step.call_head(ReadSecrets()))
    if not step.check_mode:
        backup.write(path)
        advice = "It holds the cluster's secrets: keep it as you would keep those."
        _conclude(step, f"Wrote {path}. {advice}")
    return {"changed": True, "path": str(path)}


def write_monitoring(step: Step, folder: str = ".", exporter: str = "") -> Result:
    exporter = str(exporter or monitoring.EXPORTER)
    fleet, target = step.current.fleet, Path(folder).expanduser().resolve()
    cluster = step.head(fleet).read()
    step.conceal_answers()
    monitoring.check(fleet, exporter)
    found = step.call_head(ReadMonitoring())
    files = monitoring.files(fleet, cluster, found.token, found.dashboards, exporter)
    stale = {
        name: content
        for name, content in files.items()
        if not (target / name).exists() or (target / name).read_text() != content
    }
    if not step.check_mode:
        for name, content in stale.items():
            with appearing(target / name) as partial:
                partial.write_text(content)
                partial.chmod(0o600 if name == monitoring.TOKEN_FILE else 0o644)
    _conclude(
        step,
        f"For Prometheus: --config.file={target}/prometheus.yml",
        f"For Grafana: GF_PATHS_PROVISIONING={target}/grafana",
    )
    return {"changed": bool(stale)}


def _conclude(step: Step, *lines: str, findings: Sequence[Finding] = ()) -> None:
    """Says the last words, in a playbook and to a command alike."""
    step.say(*lines)
    step.report(ending=lines)
    step.publish(Report("verify", findings=tuple(findings)))
