---
# For every host.
