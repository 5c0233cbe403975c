---
__ray_run: "{{ lookup('rayfleet.cluster._run') }}"
# A node that has just started is listed already. This is for those that rejoin by themselves.
__ray_settle_seconds: 30
__ray_head: "{{ groups.ray_head[__ray_which] if __ray_which is defined else __ray_run.head }}"
