"""Scripts for those who work on rayfleet."""
