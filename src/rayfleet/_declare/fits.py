"""Where an actor can run, and how many at once."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from rayfleet._declare.resources import parse_amount, parse_name
from rayfleet._declare.values import InvalidError, as_map
from rayfleet._findings import Code, Finding, RefusalError, nearest
from rayfleet._report import Declared, Fit, Fits, Report

_LEFT_TO_HARDWARE = ("CPU", "memory")


def parse_needs(text: str) -> dict[str, Fraction]:
    """An actor holds one CPU unless it says otherwise."""
    try:
        asked = {parse_name(k): parse_amount(str(k), v) for k, v in as_map(text).items()}
    except InvalidError as error:
        finding = Finding(error.code, None, f"--fits {text}: {error.cause}", error.hint)
        raise RefusalError(finding) from None
    return {
        name: amount
        for name, amount in (asked | {"CPU": asked.get("CPU", Fraction(1))}).items()
        if amount
    }


def with_fits(report: Report, needs: Mapping[str, Fraction]) -> Report:
    hosts = {name: _fit(needs, host.declared) for name, host in report.hosts.items()}
    report = replace(report, fits=Fits({name: float(n) for name, n in needs.items()}, hosts))
    if any(fit.count != 0 for fit in hosts.values()):
        return report
    known = [*report.declared_totals, *_LEFT_TO_HARDWARE]
    if name := next((name for name in needs if name not in known), None):
        guess = nearest(name, known)
        message = f"no host declares {name}"
        hint = f"Did you mean {guess}?" if guess else "Declare it in a host's ray_resources."
        if name == "GPU":
            hint = "A deploy finds the cards itself; to count them offline, declare GPU."
    else:
        limits = ", ".join(sorted({fit.limit for fit in hosts.values() if fit.limit}))
        message = f"no single host has enough; the limit is {limits}"
        hint = 'Ask for less, or declare more. With "CPU": 0, the actor holds no CPU.'
    return report.with_findings(Finding(Code.DOES_NOT_FIT, None, message, hint))


def _fit(needs: Mapping[str, Fraction], declared: Declared) -> Fit:
    has = {n: declared.resources.get(n, None if n in _LEFT_TO_HARDWARE else 0) for n in needs}
    counts = {name: total // needs[name] for name, total in has.items() if total is not None}
    limit = min(counts, key=counts.__getitem__, default=None)
    return Fit(
        counts[limit] if limit else None, limit, [name for name in has if name not in counts]
    )
