"""Budgets, admission and eviction timers on a few seeds. `make conformance-disruptions` runs many."""

import pytest

from tests.conformance.disruptions import PARTS, tally


@pytest.mark.parametrize(
    ("part", "seeds", "seen"),
    [
        ("budgets", 20, {"allowed", "at once", "eviction (spent)", "eviction (blocking)"}),
        ("admission", 16, {"limits (refused)", "limits (admitted)", "priority (refused)"}),
        ("timers", 20, {"node (goes)", "device (goes)"}),
    ],
)
def test_the_real_control_plane_agrees(control_plane, part, seeds, seen):
    counts, disagreements = tally(PARTS[part].compare(control_plane, range(seeds)))
    assert disagreements == []
    assert seen <= counts.keys()
