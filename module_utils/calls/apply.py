"""Carries out one host's actions of one phase, in one trip and under one lock."""

from __future__ import annotations

import tarfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from .. import (
    accounts,
    apps,
    building,
    credentials,
    files,
    host,
    layout,
    offers,
    removal,
    services,
    shares,
    store,
)
from ..ledger import Ledger


def start(ledger: Ledger, env: str | None) -> dict[str, Any]:
    """Returns once the head lists the node. If it does not, verifying follows and finds why."""
    with suppress(host.HostError):
        services.enable([layout.SERVICE], "restart")
        return {}
    remark = building.mend(ledger, env) if env else None
    if remark:
        start(ledger, None)
    return {"remark": remark}


def reboot(_: Ledger) -> dict[str, Any]:
    services.reboot()
    return {"boot": host.boot_id()}


_ACTIONS: dict[str, Callable[..., Any]] = {
    "MakeAccount": accounts.make,
    "SetUid": accounts.set_uid,
    "SetMember": accounts.set_member,
    "Offer": offers.offer,
    "Withdraw": offers.withdraw,
    "Build": building.build,
    "AddPackages": building.add,
    "ShareToken": credentials.share_token,
    "PutToken": credentials.put_token,
    "ShareFile": credentials.share_file,
    "PutFile": credentials.put_file,
    "InstallValkey": building.install_valkey,
    "JoinStore": store.join,
    "HandOver": store.hand_over,
    "PutCopy": apps.put_copy,
    "RemoveCopies": apps.remove_copies,
    "RetireApp": apps.retire,
    "MakeKey": credentials.make_key,
    "MakeAuthority": credentials.make_authority,
    "Sign": credentials.sign,
    "PutCertificate": credentials.put_certificate,
    "Mark": shares.mark,
    "Prove": shares.prove,
    "Write": files.write,
    "Restore": files.restore,
    "Enable": lambda _, **asked: services.enable(**asked),
    "Stop": lambda _, **asked: services.stop(**asked),
    "Disable": lambda _, **asked: services.disable(**asked),
    "Start": start,
    "Reboot": reboot,
    "Uninstall": removal.uninstall,
}


def apply(actions: Sequence[tuple[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """Stops at the first action that fails, and returns what the others answered."""
    answers: dict[str, Any] = {}
    failure = None
    try:
        with host.exclusively():
            ledger = Ledger.load()
            for kind, arguments in actions:
                answers.update(_ACTIONS[kind](ledger, **arguments) or {})
    except offers.NotPassedOnError as error:
        answers["not_passed_on"] = failure = str(error)
    except (host.HostError, OSError, tarfile.TarError) as error:
        failure = str(error)
    return {"answers": answers, "failure": failure}
