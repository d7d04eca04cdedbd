"""Displacement: some pods are evicted, and the pods that replace them, their successors, need a place."""
