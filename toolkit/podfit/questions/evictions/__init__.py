"""Whom do NoExecute taints evict, and when?"""
