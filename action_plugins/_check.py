"""Report what each host will offer."""

from rayfleet._ansible.declaring import Check as ActionModule

__all__ = ["ActionModule"]
