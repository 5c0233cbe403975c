"""The commands, one module each: `add_arguments(parser)`, and `run(args)` for the exit code."""
