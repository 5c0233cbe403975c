---
# Host names only, and plain Ray with no dashboard.
all:
  vars:
    ansible_ssh_common_args: -F /run/rayfleet-lab/ssh_config
    ansible_python_interpreter: /usr/bin/python3
    ray_cluster_name: lab
    ray_resources__lab: {object_store_memory: 200MiB}
    ray_extras: []
  children:
    ray_head:
      hosts:
        head:
