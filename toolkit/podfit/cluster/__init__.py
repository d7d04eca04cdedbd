"""The cluster and its edits."""
