---
__ray_run: "{{ lookup('rayfleet.cluster._run') }}"
# A node that has just started is listed already. This is for those that rejoin by themselves.
__ray_settle_seconds: 30
