"""Send a host its packages, and build its environment."""

from rayfleet._ansible.delivering import Install as ActionModule

__all__ = ["ActionModule"]
