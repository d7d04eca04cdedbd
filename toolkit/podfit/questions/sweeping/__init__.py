"""The parts of `sweep`: its scenarios, their symmetry, their rows, and where they run."""
