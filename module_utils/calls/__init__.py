"""What the controller can ask of a host: each file has a function of its own name."""
