---
ray_resources:
  detector3: 1
  tracker3: 2
  stream3: 1
