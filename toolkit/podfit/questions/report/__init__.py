"""`report`, which writes answers to a file that can be sent to someone."""
