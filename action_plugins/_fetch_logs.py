"""Fetch a host's logs."""

from rayfleet._ansible.exporting import FetchLogs as ActionModule

__all__ = ["ActionModule"]
