"""Bounds, searches and conflicts. Knows no wording."""
