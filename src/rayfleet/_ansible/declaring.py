"""The step that reads the inventory."""

import re
from dataclasses import replace
from typing import Any

from rayfleet._ansible import store
from rayfleet._ansible.step import Result, Run, Step
from rayfleet._ansible.variables import Inventory
from rayfleet._declare.fleet import declare
from rayfleet._declare.spec import Fleet
from rayfleet._findings import Code, Finding, RefusalError, refuse_errors
from rayfleet._plan.observed import questions
from rayfleet._verify.report import declared_report


def read_run(step: Step, group: str | None = None) -> Run:
    """The whole fleet; or for a role, the hosts of its batch, which must be in its group."""
    inventory = Inventory(step._task, step._templar)
    batch = set(step.variables["ansible_play_batch"]) if group else None
    if strays := sorted((batch or set()).difference(inventory.groups.get(group or "", ()))):
        message, hint = f"is not in the group {group}", f"Apply this role to {group} only."
        raise RefusalError(*(Finding(Code.HOST_UNKNOWN, host, message, hint) for host in strays))
    fleet = declare(inventory.groups, inventory.host, batch)
    limit = inventory.within_limit()
    return Run(
        fleet,
        scope=tuple(name for name in fleet.nodes if name in limit),
        left_out=tuple(name for name in fleet.members if name not in limit),
        as_role=group is not None,
    )


class Declare(Step):
    """With `to_look`, the run only looks at the cluster, and so keeps no secret."""

    def act(self, group: str | None = None, to_look: bool = False, **_: Any) -> Result:
        run = read_run(self, group)
        refuse_errors(run.fleet.findings)
        store.clear()
        store.put("run", replace(run, fleet=_without_secrets(run.fleet)) if to_look else run)
        store.put("plan", {"gather_facts": run.fleet.settings.gather_facts})
        if not to_look:
            # How many actors fit is judged again on the hosts, with their real CPUs.
            self.warn(f for f in run.fleet.findings if f.code != Code.MORE_UNITS_THAN_CPUS)
            for name, node in run.fleet.nodes.items():
                store.put("questions", questions(node, run.fleet.settings), name)
        return {}


class Check(Step):
    def act(self, **_: Any) -> Result:
        run = read_run(self)
        self.publish(declared_report(run.fleet, run.scope).to_dict())
        return {}


def _without_secrets(fleet: Fleet) -> Fleet:
    apps = {name: replace(app, command=(), env={}) for name, app in fleet.settings.apps.items()}
    settings = replace(
        fleet.settings,
        token=None,
        apps=apps,
        index_url=None,
        extra_index_urls=(),
        python_mirror=None,
    )
    nodes = {name: replace(node, env={}) for name, node in fleet.nodes.items()}
    return replace(fleet, settings=settings, nodes=nodes)


class ChooseWorkers(Step):
    """Narrows the run to the workers that were named."""

    def act(self, names: str | list[str] = "", **_: Any) -> Result:
        run = self.current
        chosen = re.findall(r"[^\s,]+", names) if isinstance(names, str) else list(map(str, names))
        hint = "Name workers that are still in the inventory: `-e ray_remove=worker2,worker3`."
        if not chosen:
            raise RefusalError(Finding(Code.CONFIRMATION_NEEDED, None, "no worker is named", hint))
        workers = set(run.scope) - {run.fleet.head}
        refuse_errors(
            Finding(Code.HOST_UNKNOWN, name, "is not a worker of this run", hint)
            for name in chosen
            if name not in workers
        )
        store.put("run", replace(run, scope=tuple(chosen)))
        store.put("plan", {"chosen": chosen})
        return {}
