"""Compare the cluster with the declared fleet."""

from rayfleet._ansible.verifying import Compare as ActionModule

__all__ = ["ActionModule"]
