---
galaxy_info:
  author: The rayfleet maintainers
  description: Private. What the roles ray_head and ray_worker and the playbooks share.
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
