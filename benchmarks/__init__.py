"""rayfleet beside its baselines, on the same lab hosts in one run. See docs/performance.md."""
