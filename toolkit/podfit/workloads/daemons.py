"""TRANSITION: import from templates.py instead."""

from podfit.workloads.kinds.daemon_set import daemon_spec
from podfit.workloads.templates import pinned, target_node

__all__ = ["daemon_spec", "pinned", "target_node"]
