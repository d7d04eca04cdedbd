"""Frozen Kubernetes objects and what follows from them. No Z3, no files."""
