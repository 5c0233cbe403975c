"""The edge: the only modules that import Ansible or ansible-runner."""
