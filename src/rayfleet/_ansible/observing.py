"""The steps that look at hosts, and find the head to talk to."""

from contextlib import suppress
from dataclasses import replace

from rayfleet._ansible import store
from rayfleet._ansible.step import HostLostError, Result, Step
from rayfleet._plan import addresses
from rayfleet._plan.observed import Host

_REACH_SECONDS = 20


def reach(step: Step) -> Result:
    """Before facts are gathered, which would wait for a silent host without end."""
    try:
        step.call("reach", {}, _REACH_SECONDS)
    except HostLostError as error:
        return _lost(step, error)
    return {}


def find_head(step: Step) -> Result:
    """Delegated to each of several heads in turn, until the leader has answered."""
    if step.host == step.current.fleet.heads[0]:
        store.put("head-rank", ())  # the lead may have moved since the plan
    if store.get("head-rank") == (True, True) or store.has("lost", step.host):
        return {}
    with suppress(HostLostError):
        standing = step.call("reach", {}, _REACH_SECONDS)
        _consider(step, (standing["is_head"], standing["leads"]))
    return {}


def _consider(step: Step, rank: tuple[bool, ...]) -> bool:
    """Makes this task's host the head that the run talks to, if none before it was as good."""
    if is_best := rank > (store.get("head-rank") or ()):
        run = store.get("run")
        store.put("head-rank", rank)
        store.put("run", replace(run, fleet=replace(run.fleet, head=step.host)))
        store.tell_playbook(head=step.host)
    return is_best


def observe_worker(step: Step) -> Result:
    """Skips the other hosts itself, since `when` makes each host's task a quarter slower."""
    if step.host in step.variables["groups"]["ray_head"]:
        head = store.get("observed", step.host)
        return {"changed": True} if head and _tell_if_bare(step, head) else {"skipped": True}
    return observe(step) if store.has("questions", step.host) else {"skipped": True}


def observe(step: Step, head: bool = False) -> Result:
    """Looks at this host; or with `head`, at a head, to which the task is delegated."""
    if store.has("lost", step.host):
        return {}
    asked = (store.get("questions", step.host) or {}) | {"head_address": store.get("head-address")}
    try:
        host = Host.from_dict(step.host, step.call("observe", asked))
    except HostLostError as error:
        result = _lost(step, error)
        return {} if head else result  # whether a run can do without the head, the plan decides
    store.put("observed", host, step.host)
    if not head:
        return {"changed": _tell_if_bare(step, host)}
    if _consider(step, host.rank_as_head) or step.host == step.current.fleet.head:
        run = store.get("run")
        is_target = host.name in run.request.scope
        store.put("head-address", addresses.of_head(run.fleet, host, is_target=is_target))
    return {}


def _tell_if_bare(step: Step, host: Host) -> bool:
    """Such a host would change whatever the plan is, so `--check` needs no second task for it."""
    if is_told := store.has("changes-if-bare", host.name) and not host.claimed:
        store.put("told", True, host.name)
    return is_told


def _lost(step: Step, error: HostLostError) -> Result:
    store.put("lost", str(error), step.host)
    return {} if store.has("may-be-off", step.host) else {"unreachable": True, "msg": str(error)}
