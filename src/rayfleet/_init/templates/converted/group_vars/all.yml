---
# For every host.
ray_protect_work: true  # Change busy nodes live, and refuse what would end an actor for good.
