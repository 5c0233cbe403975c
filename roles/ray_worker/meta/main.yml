---
galaxy_info:
  author: The rayfleet maintainers
  description: Make the hosts of the group ray_worker workers of a Ray cluster.
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
