"""Kueue's admission, as a rule."""
