"""Minimal unsatisfiable sets, minimal correction sets and hitting sets."""
