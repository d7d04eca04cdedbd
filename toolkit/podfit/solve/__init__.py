"""The solver: searches, bounds and conflicts. It knows no wording, and no particular rule or question."""
