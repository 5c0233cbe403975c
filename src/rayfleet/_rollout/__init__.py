"""From changes to an ordered list of phases, and through those to an outcome. Pure Python."""
