"""The file to send to someone."""
