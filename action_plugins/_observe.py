"""Look at a host."""

from rayfleet._ansible.planning import Observe as ActionModule

__all__ = ["ActionModule"]
