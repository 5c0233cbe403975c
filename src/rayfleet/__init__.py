"""Run Ray on your own machines, each with its own resources, and prove that it matches.

The names in `__all__` are the public interface. Every module that starts with `_` is private.
"""

from rayfleet._api import check, verify
from rayfleet._findings import Code, Finding, Status
from rayfleet._report import CheckResult, Declared, HostReport, Live, Report

__all__ = [
    "CheckResult",
    "Code",
    "Declared",
    "Finding",
    "HostReport",
    "Live",
    "Report",
    "Status",
    "check",
    "verify",
]
