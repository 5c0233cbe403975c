"""Step 5, verify: the live cluster is compared with the fleet, in pure Python."""
