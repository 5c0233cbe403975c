---
# For the head alone.
