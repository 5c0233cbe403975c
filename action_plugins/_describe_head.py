"""Tell how the head is reached."""

from rayfleet._ansible.connecting import DescribeHead as ActionModule

__all__ = ["ActionModule"]
