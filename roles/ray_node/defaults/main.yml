---
# The defaults of the ray_* variables are in Python, where every command sees the same ones.
ansible_pipelining: true
