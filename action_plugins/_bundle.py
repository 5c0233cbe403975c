"""Write a bundle."""

from rayfleet._ansible.planning import Bundle as ActionModule

__all__ = ["ActionModule"]
