---
ray_resources:
  CPU: 0  # keeps work off the head
