"""Write the files for Prometheus."""

from rayfleet._ansible.exporting import WriteMonitoring as ActionModule

__all__ = ["ActionModule"]
