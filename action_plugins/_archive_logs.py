"""Join the hosts' logs in one archive."""

from rayfleet._ansible.exporting import ArchiveLogs as ActionModule

__all__ = ["ActionModule"]
