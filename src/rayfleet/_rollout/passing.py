"""Has one host pass an archive on, where the controller would send the same one to many."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rayfleet._rollout import actions as do
from rayfleet._rollout.actions import Action
from rayfleet._rollout.values import Phase

FEWEST_HOSTS = 5
FEWEST_BYTES = 8 << 20


def with_offers(phases: Sequence[Phase], addresses: Mapping[str, str]) -> list[Phase]:
    """Around the first phase, which is where hosts get their packages."""
    takers: dict[str, dict[str, do.Delivery]] = defaultdict(dict)
    for host, actions in phases[0].work.items() if phases else ():
        for action in actions:
            if isinstance(action, do.Installing) and action.delivery:
                takers[action.delivery.path][host] = action.delivery
    offers: dict[str, list[Action]] = {}
    seeds: dict[str, str] = {}
    for path, hosts in takers.items():
        if len(hosts) >= FEWEST_HOSTS and Path(path).stat().st_size >= FEWEST_BYTES:
            seed, admitted = next(iter(hosts)), [addresses[host] for host in hosts]
            offers[seed] = [do.Offer(hosts[seed], addresses[seed], admitted)]
            seeds |= dict.fromkeys(hosts, seed)
    if not offers:
        return list(phases)
    first, *rest = phases
    work = {
        host: [replace(a, seed=seeds.get(host)) if isinstance(a, do.Installing) else a for a in own]
        for host, own in first.work.items()
    }
    withdrawals = {seed: [do.Withdraw()] for seed in offers}
    return [
        Phase("Send the packages once", offers, dispensable=first.dispensable),
        replace(first, work=work),
        Phase("Stop passing them on", withdrawals, dispensable=offers),
        *rest,
    ]
