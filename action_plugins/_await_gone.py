"""Wait until removed workers have left."""

from rayfleet._ansible.verifying import AwaitGone as ActionModule

__all__ = ["ActionModule"]
