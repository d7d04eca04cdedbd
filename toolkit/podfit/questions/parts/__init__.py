"""Helpers that one question each uses."""
