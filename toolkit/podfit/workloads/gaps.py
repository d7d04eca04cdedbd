"""TRANSITION: import from caveats/input.py instead."""

from podfit.workloads.caveats.input import NAMESPACE_DEFAULTS, minor_release, some

__all__ = ["NAMESPACE_DEFAULTS", "minor_release", "some"]
