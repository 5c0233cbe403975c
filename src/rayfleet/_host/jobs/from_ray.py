"""Ray's records of submitted jobs and of drivers, as ours. Nothing of a runtime_env is kept."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from rayfleet._host.frozen import frozen
from rayfleet._host.jobs.record import SUBMITTER, JobRecord
from rayfleet._host.wire import layout

_UNENDED = ("PENDING", "RUNNING")
_LONGEST_TEXT = 1000
_SHORTEST_SECRET = 8
_IN_A_URL = r"(?<=://)[^/\s@]+(?=@)"


@frozen
class Blanker:
    """Blanks out passwords in URLs, and the values of a job's `env_vars`."""

    values: tuple[str, ...] = ()

    @classmethod
    def of(cls, runtime_env: str | None) -> Blanker:
        variables = json.loads(runtime_env or "{}").get("env_vars") or {}
        return cls.for_values(map(str, variables.values()))

    @classmethod
    def for_values(cls, values: Iterable[str]) -> Blanker:
        lines = {line for value in values for line in value.splitlines()}
        longest_first = sorted(lines, key=lambda line: (-len(line), line))
        return cls(tuple(line for line in longest_first if len(line) >= _SHORTEST_SECRET))

    def __call__(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, "[redacted]")
        return re.sub(_IN_A_URL, "[redacted]", text)


def submitted(
    name: str, info: Mapping[str, Any], hosts: Mapping[str, str]
) -> tuple[JobRecord, Blanker]:
    """`hosts` has the name of each node's host, by the node's id."""
    blank, metadata = Blanker.of(info.get("runtime_env_json")), info.get("metadata") or {}
    started, has_ended = (info.get("start_time") or 0) / 1000, info["status"] not in _UNENDED
    record = JobRecord(
        id=name,
        kind="submitted",
        state=info["status"].lower(),
        started=started,
        ended=((info.get("end_time") or 0) / 1000 or started) if has_ended else None,
        submitter=metadata.get(SUBMITTER),
        host=hosts.get(info.get("driver_node_id") or ""),
        command=blank(info.get("entrypoint") or "")[:_LONGEST_TEXT],
        # Ray's further lines are of the log, or of a runtime_env that could not be set up.
        message=blank(info.get("message") or "").partition("\n")[0][:_LONGEST_TEXT],
        exit_code=info.get("driver_exit_code"),
    )
    return record, blank


def driver(job: Any, hosts: Mapping[str, str]) -> JobRecord | None:
    """None for Ray's own, and for that of a submitted job. `hosts` are by address."""
    config = job.config
    if config.ray_namespace.startswith("_ray_internal_") or "job_submission_id" in config.metadata:
        return None
    app = config.metadata.get(layout.APP_MARK)
    blank = Blanker.of(config.runtime_env_info.serialized_runtime_env)
    started = job.start_time / 1000
    return JobRecord(
        id=job.job_id.hex(),
        kind="driver",
        state="ended" if job.is_dead else "running",
        started=started,
        ended=(job.end_time / 1000 or started) if job.is_dead else None,
        submitter=config.metadata.get(SUBMITTER),
        app=app,
        host=hosts.get(job.driver_address.ip_address),
        # An app's command is a secret of the inventory.
        command="" if app else blank(job.entrypoint)[:_LONGEST_TEXT],
        log_is_whole=True,
    )
