"""The exact Z3 encoding, and the rungs that search with it."""
