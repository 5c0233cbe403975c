"""Report what is wrong, and why."""

from rayfleet._ansible.verifying import Conclude as ActionModule

__all__ = ["ActionModule"]
