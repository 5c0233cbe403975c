---
ray_resources:
  detector2: 2
  tracker2: 4
  stream2: 4
