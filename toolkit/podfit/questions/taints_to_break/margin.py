"""A count that shows many targets to be safe to lose at once, where no pod looks beyond its own node.

Let the evicted pods be placed largest first, anywhere that they fit. Each class starts with so many slots. A lost
target takes away its nodes' slots, and each earlier pod spoils at most a known number. If even the costliest
targets leave enough slots, every pod of the class finds a slot.
"""

from collections.abc import Collection, Sequence
from itertools import islice

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.questions.taints_to_break.targets import Target, evictions, reach
from podfit.rules.census import Ints
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.displacement.capacity import Capacity

_MOST_TESTED = 200


def safe_margin(capacity: Capacity, targets: Sequence[Target], counted: Collection[Pod]) -> int:
    """Returns a number such that any so many of the targets, or fewer, can be lost."""
    stand_ins, demand = capacity.stand_ins, capacity.limits.demand
    if any(map(stand_ins.reads_other_nodes, counted)):
        return 0
    filters, state = stand_ins.snapshot.derive(Filters), State(stand_ins.snapshot)
    # A pod that took a device which others reach too could spoil slots on any node.
    if stand_ins.has_spanning_devices and any(map(filters.allocates, stand_ins.of.values())):
        return 0
    evictor, pods = evictions(capacity, targets, counted)
    taker, nodes = reach(targets)
    alike: dict[int, dict[int, Pod]] = {}
    for pod in counted:
        stand_in, pod_class = stand_ins.of[pod], capacity.pod_class.item(capacity.number[pod])
        alike.setdefault(pod_class, {})[filters.class_of(stand_in)] = stand_in
    margin, is_placed = len(targets), np.zeros(len(demand), dtype=np.bool_)
    for pod_class in sorted(alike, key=lambda pod_class: -capacity.bulk[pod_class]):
        is_placed[pod_class] = True
        for stand_in in alike[pod_class].values():
            tick()
            slots = _slots(capacity, pod_class, stand_in, state)
            asked = np.flatnonzero(demand[pod_class])
            spoils = (-(-demand[:, asked] // demand[pod_class, asked])).max(axis=1, initial=1)
            spoils = np.minimum(spoils, slots.max(initial=1) or 1) * is_placed
            costs = np.bincount(evictor, spoils[capacity.pod_class[pods]], len(targets))
            costs = costs + np.bincount(taker, slots[nodes], len(targets))
            margin = min(margin, int((np.cumsum(np.sort(costs)[::-1]) <= slots.sum()).sum()))
    return margin


def _slots(capacity: Capacity, pod_class: int, pod: Pod, state: State) -> Ints:
    """Counts the pods that each node surely takes. Where limits do not decide, it tests for a single slot."""
    filters, slots = state.snapshot.derive(Filters), capacity.most[pod_class].copy()
    slots[list(state.nominees)] = 0
    if filters.has_exact_limits(pod):
        return np.asarray(slots)
    tested = np.zeros_like(slots)
    for node in islice(np.flatnonzero(slots).tolist(), _MOST_TESTED):
        tick()
        tested[node] = filters.admit(pod, capacity.nodes[node], state) is not None
    return np.asarray(tested)
