"""Narrow the run to the named workers."""

from rayfleet._ansible.declaring import ChooseWorkers as ActionModule

__all__ = ["ActionModule"]
