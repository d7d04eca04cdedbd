"""Quick searches that find placements and prove nothing."""
