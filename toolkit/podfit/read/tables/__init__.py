"""Inventories and traces: a table of nodes and a table of pods."""
