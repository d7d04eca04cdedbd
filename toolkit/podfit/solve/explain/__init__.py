"""Minimal unsatisfiable subsets (MUS), minimal correction sets (MCS) and hitting sets."""
