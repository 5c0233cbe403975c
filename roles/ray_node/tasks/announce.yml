---
- name: Say what changes, and why
  rayfleet.cluster._announce:
