"""Say what will change on a host, and why."""

from rayfleet._ansible.planning import Announce as ActionModule

__all__ = ["ActionModule"]
