"""NodeResourcesBalancedAllocation: cpu and memory should fill up at the same pace."""

import numpy as np

from podfit.model.quantity import CEILING
from podfit.model.snapshot import Pod
from podfit.rules.census import Ints
from podfit.rules.state import State
from podfit.scheduler.scoring.capacity import Capacity
from podfit.scheduler.scoring.plugin import MAX_NODE_SCORE, FeasibleNodes, Scorer

SCORES_THE_CHANGE = (1, 36)
"""Earlier releases score the balance that results, and later ones how much the pod improves it."""

_RESOURCES = ("cpu", "memory")


class BalancedAllocationScore(Scorer):
    name, column, weight = "NodeResourcesBalancedAllocation", "balance", 1

    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints | int:
        asked = np.array([[min(pod.profile.requests.get(resource, 0), CEILING)] for resource in _RESOURCES])
        if not asked.any():
            return 0
        capacity = self.snapshot.derive(Capacity)
        allocatable = np.array([capacity.allocatable(resource)[feasible.nodes] for resource in _RESOURCES])
        used = np.array([capacity.used(resource, state)[feasible.nodes] for resource in _RESOURCES])
        after = _balance(used + asked, allocatable)
        if self.scoring.is_before(SCORES_THE_CHANGE):
            return after
        half = MAX_NODE_SCORE // 2
        return half + (half + after - _balance(used, allocatable)) // 2


def _balance(used: Ints, allocatable: Ints) -> Ints:
    """Scores how evenly cpu and memory are used. A node that lacks either of them counts as balanced."""
    cpu, memory = np.minimum(used / np.maximum(allocatable, 1), 1)
    deviation = np.abs((cpu - memory) / 2) * allocatable.all(axis=0)
    return np.asarray((1 - deviation) * MAX_NODE_SCORE, dtype=np.int64)
