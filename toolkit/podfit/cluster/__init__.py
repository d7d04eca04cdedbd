"""The cluster that users hold, and the ways to get one."""
