---
__ray_head: "{{ groups.ray_head[0] | default(inventory_hostname) }}"
__ray_plan: "{{ lookup('rayfleet.cluster._plan', inventory_hostname) }}"
__ray_overview: "{{ lookup('rayfleet.cluster._plan') }}"
# A node that has just started is listed already. This is for those that rejoin by themselves.
__ray_settle_seconds: 30
