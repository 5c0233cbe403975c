"""Refuse, or decide each host's actions."""

from rayfleet._ansible.planning import MakePlan as ActionModule

__all__ = ["ActionModule"]
