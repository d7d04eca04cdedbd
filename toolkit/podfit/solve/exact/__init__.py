"""The exact Z3 encoding, and the stages of the search that use it."""
