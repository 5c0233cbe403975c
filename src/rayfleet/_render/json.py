"""The report as JSON, which report.schema.json describes."""

import json
from typing import TextIO

from rayfleet._report import Report


def render(report: Report, stream: TextIO | None = None) -> str:
    data = report.to_dict()
    # A finding may quote any value from the inventory, and JSON has no dates, NaN or infinity.
    data["findings"] = json.loads(json.dumps(data["findings"], default=str), parse_constant=str)
    return json.dumps(data, indent=2) + "\n"
