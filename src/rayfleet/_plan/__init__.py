"""Step 3, plan: specs and observations become refusals, or actions with reasons."""
