"""The search for the most nodes that can be removed together."""
