"""One of rayfleet's private tasks."""

from rayfleet._ansible.steps import Named as ActionModule

__all__ = ["ActionModule"]
