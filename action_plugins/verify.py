"""The controller's half of the module `rayfleet.cluster.verify`."""

from rayfleet._ansible.verifying import Verify as ActionModule

__all__ = ["ActionModule"]
