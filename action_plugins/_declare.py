"""Read and validate the inventory."""

from rayfleet._ansible.declaring import Declare as ActionModule

__all__ = ["ActionModule"]
