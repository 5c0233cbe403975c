---
ray_resources:
  detector1: 1
  tracker1: 2
  stream1: 1
