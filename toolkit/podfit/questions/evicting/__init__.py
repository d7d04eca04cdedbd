"""Whom NoExecute taints evict, for the questions about them."""
