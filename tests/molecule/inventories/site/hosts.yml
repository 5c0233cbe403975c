---
# Locked down, mixed and offline: Debian 12 and 13 on a Python of ours, from a bundle, with SSH on
# one network and Ray on the other, and one worker behind a jump host.
all:
  vars:
    ansible_ssh_common_args: -F /run/rayfleet-lab/ssh_config
    ansible_python_interpreter: /usr/bin/python3
    ray_cluster_name: lab
    ray_resources__lab: {object_store_memory: 200MiB}
    ray_python: ~/.cache/rayfleet-tests/python.tar.gz
    ray_wheelhouse: ~/.cache/rayfleet-tests/bundle
    ray_node_ip: 10.78.0.0/24
    ray_tls: true
    ray_firewall: true
    ray_env: {API_KEY: a-secret-of-the-users}
  children:
    ray_head:
      hosts:
        head:
          ray_resources: {CPU: 0}
          ray_users: [ops, alice]
    ray_worker:
      hosts:
        worker1:
          ray_node_ip: eth1
          ray_resources: {camera: 1}
          ray_service_groups: [video]
          ray_writable_paths: [/usr/local/share/frames]
        worker2:
          ansible_ssh_common_args: -F /run/rayfleet-lab/ssh_config -o ProxyJump=outsider
          ray_resources: {GPU: 2}
          ray_logical_gpus: true
