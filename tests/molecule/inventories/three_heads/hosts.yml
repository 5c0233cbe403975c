---
# Three heads and a worker, with the token, TLS and the firewall on.
all:
  vars:
    ansible_ssh_common_args: -F /run/rayfleet-lab/ssh_config
    ansible_python_interpreter: /usr/bin/python3
    ray_cluster_name: lab
    ray_resources__lab: {object_store_memory: 200MiB}
    ray_extras: [serve]
    ray_tls: true
    ray_firewall: true
    ray_drain_seconds: 5
  children:
    ray_head:
      hosts:
        head:
          ray_resources: {CPU: 0, slot0: 1}
        head2:
          ray_resources: {CPU: 0, slot2: 1}
        head3:
          ray_resources: {CPU: 0, slot3: 1}
    ray_worker:
      hosts:
        worker1:
          ray_resources: {CPU: 2, slot1: 8}
