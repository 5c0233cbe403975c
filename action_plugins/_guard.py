"""Refuse to stop or remove what should stay."""

from rayfleet._ansible.planning import Guard as ActionModule

__all__ = ["ActionModule"]
