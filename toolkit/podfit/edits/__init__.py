"""Edits lead from one set of objects to the next, and carry the commands that do the same to a real cluster."""
