"""From declared quantities and a host's hardware to the numbers that its node offers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rayfleet._declare.resources import HARDWARE, Per, Quantity, Share
from rayfleet._report import format_quantity

HARDWARE_LABELS = {"CPU": "rayfleet/cpus", "GPU": "rayfleet/gpus", "memory": "rayfleet/memory"}


@dataclass
class Offer:
    resources: dict[str, int | None] = field(default_factory=dict)
    derivations: dict[str, str] = field(default_factory=dict)
    hardware_used: set[str] = field(default_factory=set)
    """The totals that were needed. A node publishes those, so that verifying needs no trip."""


def hardware_from_labels(labels: Mapping[str, str]) -> dict[str, int]:
    return {
        name: int(labels[label])
        for name, label in HARDWARE_LABELS.items()
        if labels.get(label, "").isdecimal()
    }


def work_out(quantities: Mapping[str, Quantity | None], hardware: Mapping[str, int]) -> Offer:
    """Each quantity as a number, or None where it needs a total that `hardware` lacks."""
    offer = Offer()

    def basis(name: str, asked_by: str) -> int | None:
        if name in quantities and name != asked_by:
            return amount(name)
        offer.hardware_used.add(name)
        return hardware.get(name)

    def amount(name: str) -> int | None:
        quantity = quantities[name]
        if isinstance(quantity, Share):
            source = name if name in HARDWARE else "memory"
            total = basis(source, name)
            offer.derivations[name] = f"{float(quantity.percent):g}% of {_words(source, total)}"
            return None if total is None else int(total * quantity.percent / 100)
        if isinstance(quantity, Per):
            totals = {source: basis(source, name) for source in sorted(quantity.needs)}
            offer.derivations[name] = _per_words(quantity, totals)
            counts = [t // quantity.needs[source] for source, t in totals.items() if t is not None]
            return min(counts) if len(counts) == len(totals) else None
        return quantity

    offer.resources = {name: amount(name) for name in sorted(quantities)}
    return offer


def _words(name: str, total: int | None) -> str:
    return f"the host's {name}" if total is None else f"{format_quantity(name, total)} {name}"


def _per_words(per: Per, totals: Mapping[str, int | None]) -> str:
    terms = [
        f"{_words(name, total)} / {format_quantity(name, float(per.needs[name]))}"
        + ("" if total is None else f" = {total // per.needs[name]}")
        for name, total in totals.items()
    ]
    return terms[0] if len(terms) == 1 else f"the least of {' and '.join(terms)}"
