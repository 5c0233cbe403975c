"""Look for the cause of a missing node."""

from rayfleet._ansible.verifying import Examine as ActionModule

__all__ = ["ActionModule"]
