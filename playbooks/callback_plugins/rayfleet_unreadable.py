"""Names the file that Ansible is about to stop at."""

from rayfleet._ansible.unreadable import CallbackModule

__all__ = ["CallbackModule"]
