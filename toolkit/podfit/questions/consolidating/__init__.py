"""The parts of `consolidate`."""
