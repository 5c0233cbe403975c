"""The service's account, and who may run jobs."""

from collections.abc import Iterator

from rayfleet._plan.placement import Placement
from rayfleet._rollout.actions import MakeAccount, SetMember, SetUid
from rayfleet._rollout.values import Change, Disruption, Stage


def changes(placed: Placement) -> Iterator[Change]:
    name, accounts, declared = placed.name, placed.host.accounts, placed.node.users
    uid = placed.node.uid
    if accounts.service_uid is None or accounts.members is None:
        yield Change(name, "create the user and group ray", [MakeAccount(uid)], Stage.PREPARE)
    elif uid and uid != accounts.service_uid:
        reason = f"ray_uid: {accounts.service_uid} -> {uid}"
        yield Change(name, reason, [SetUid(uid)], disruption=Disruption.NODE)
    members = set(accounts.members or ())
    # By default the SSH user is added and nobody is removed, since colleagues log in as others.
    wanted = {*members, accounts.ssh_user or "root"} if declared is None else set(declared)
    for user in sorted(wanted - members - {"root", "ray", *accounts.missing_users}):
        yield Change(name, f"let {user} run jobs", [SetMember(user, True)], Stage.PREPARE)
    for user in sorted(members - wanted - {"ray"}):
        reason = f"stop {user} from running jobs: not in ray_users"
        yield Change(name, reason, [SetMember(user, False)], Stage.PREPARE)
