---
# The hosts that `make lab-up` boots.
ray_head:
  hosts:
    head:
      ansible_host: 10.77.0.10
ray_worker:
  hosts:
    worker1:
      ansible_host: 10.77.0.11
    worker2:
      ansible_host: 10.77.0.12
    worker3:
      ansible_host: 10.77.0.13
