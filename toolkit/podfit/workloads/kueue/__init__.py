"""Kueue: its objects, the jobs that it manages, the quota that they hold, and what the waiting ones ask for."""
