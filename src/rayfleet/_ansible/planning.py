"""The steps that look at hosts and decide what to do on them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ansible.utils.display import Display

from rayfleet._ansible import store
from rayfleet._ansible.step import HostLostError, Result, Run, Step
from rayfleet._findings import Code, Finding, refuse_errors
from rayfleet._plan import bundling, layout
from rayfleet._plan.fleet import Plan, Request, plan_fleet, refuse_while_running
from rayfleet._plan.host import WindDown
from rayfleet._plan.observed import Host
from rayfleet._plan.preflight import check_ownership
from rayfleet._plan.survey import head_address


def observed(run: Run) -> dict[str, Host]:
    hosts = {name: store.get("observed", name) for name in (run.fleet.head, *run.scope)}
    return {name: host for name, host in hosts.items() if host}


class Observe(Step):
    """Looks at this host; or with `head`, at the head, to which the task is delegated."""

    def act(self, head: bool = False, **_: Any) -> Result:
        if head:
            run = self.current
            name = run.fleet.head
            host = self._observe(name, self.head_module)[0]
            store.put("head-address", head_address(run.fleet, host, is_target=name in run.scope))
            return {}
        try:
            return self._observe(self.host, self.module)[1]
        except HostLostError as error:
            store.put("lost", str(error), self.host)
            return {"unreachable": True, "msg": str(error)}

    def _observe(self, name: str, module: Callable[..., Result]) -> tuple[Host, Result]:
        """Also returns the rest of the result, where Ansible notes the Python that it found."""
        asked = (store.get("questions", name) or {}) | {"head_address": store.get("head-address")}
        result = module("_observe", asked)
        host = Host.from_dict(name, result.pop("observed"))
        store.put("observed", host, name)
        return host, result


class OnHead(Step):
    """A step that is delegated to the head, and may ask it about the cluster."""

    def running_jobs(self, head: Host) -> Sequence[str]:
        if head.unit().stopped:
            return ()
        try:
            return list(self.module("_read_cluster", {}, seconds=15)["cluster"].get("jobs", ()))
        except HostLostError:
            return ()


class MakePlan(OnHead):
    def act(self, verb: Literal["converge", "restart", "rotate"] = "converge", **_: Any) -> Result:
        run = self.current
        hosts = observed(run)
        outbox = None if self._task.check_mode else store.folder("outbox")
        targets = [name for name in run.scope if name in hosts]
        request = Request(targets, run.left_out, verb, run.as_role, outbox)
        head = hosts[run.fleet.head]
        plan = plan_fleet(run.fleet, hosts, request, partial(self.running_jobs, head))
        self.warn(plan.warnings)
        for name, host in plan.hosts.items():
            store.put("plan", asdict(host) | {"env_path": host.env_path}, name)
        store.put("plan", _overview(run, plan))
        return {}


def _overview(run: Run, plan: Plan) -> dict[str, Any]:
    hosts, head_plan = plan.hosts.values(), plan.hosts.get(run.fleet.head)
    must_be_staged = [host.name for host in hosts if plan.together or host.role == "head"]
    at_once = [host.name for host in hosts if host.restart and not host.in_batch]
    in_batches = [host.name for host in hosts if host.in_batch]
    return {
        "cluster": run.fleet.settings.name,
        "head_env": head_plan.env_path if head_plan else layout.CURRENT,
        "lock": [asdict(entry) for entry in plan.lock],
        "needs_token": any(host.needs_token and not host.token for host in hosts),
        "needs_authority": any(host.certificate_days for host in hosts),
        "new_authority": plan.new_authority,
        "winds_down": plan.winds_down,
        "can_go_back": plan.can_go_back,
        "must_be_staged": must_be_staged,
        "at_once": at_once,
        "in_batches": in_batches,
        "verify_between": bool(at_once and in_batches),
        "serial": run.fleet.settings.serial,
    }


class Announce(Step):
    """Says what will change on this host, and why."""

    def act(self, **_: Any) -> Result:
        plan = store.get("plan", self.host)
        Display().display("\n".join(f"  {self.host}: {reason}" for reason in plan["reasons"]))
        diff = {"diff": plan["diff"]} if self._task.diff else {}
        return {"changed": True, "reasons": plan["reasons"], **diff}


class Guard(OnHead):
    """Refuses to stop or remove what is another cluster's, is busy, or was not confirmed."""

    def act(self, spare_jobs: bool = False, confirmed: object = ..., **_: Any) -> Result:
        run = self.current
        settings = run.fleet.settings
        hosts = observed(run)
        findings = [f for host in hosts.values() for f in check_ownership(host, settings)]
        if confirmed is not ... and str(confirmed) != settings.name:
            message = f"this removes Ray, its logs and its state from {len(run.scope)} hosts"
            hint = f"If that is meant, name the cluster: `-e ray_confirm={settings.name}`."
            findings.append(Finding(Code.CONFIRMATION_NEEDED, None, message, hint))
        refuse_errors(findings)
        for host in hosts.values():  # as much of a plan as winding down needs
            role = "head" if host.name == run.fleet.head else "worker"
            store.put("plan", {"role": role, "wind_down": asdict(WindDown.of(host))}, host.name)
        head = hosts.get(run.fleet.head)
        if spare_jobs and head and head.name in run.scope and not settings.interrupt_jobs:
            refuse_while_running(self.running_jobs(head), head.name, ["stop Ray"])
        return {}


class Bundle(Step):
    def act(self, folder: str = "", platforms: Sequence[str] = (), **_: Any) -> Result:
        run = self.current
        refuse_errors(
            Finding(Code.PLATFORM_UNKNOWN, name, lost, "Reach it, or name it with --platform.")
            for name in run.scope
            if (lost := store.get("lost", name))
        )
        lock = bundling.make(run.fleet, run.scope, observed(run), platforms, Path(folder))
        self.publish({"platforms": sorted({str(need.platform) for need in lock.sets})})
        return {}
