"""Step 1, declare: inventory variables become frozen, validated specs. No host is contacted."""
