"""Clusters, placements and moves as polars frames, and the blocks that show them."""
